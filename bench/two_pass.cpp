// The benchmark's peer: the usual way to compare backends. It runs a model on the CPU and keeps every node's result,
// runs it on a device, and prints the largest NMSE between the two. It shares no code with opdiff.
//
//   opdiff_two_pass MODEL DEVICE TOKENS DECODE_STEPS
#include <llama-cpp.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>
#include <thread>
#include <vector>

namespace {

struct Passes {
  std::multimap<std::string, std::vector<float>> first;
  bool is_second = false;
  double worst = 0;
};

std::vector<float> values_of(const ggml_tensor& node) {
  std::vector<float> values(ggml_nelements(&node));
  if (node.type == GGML_TYPE_F32) {
    ggml_backend_tensor_get(&node, values.data(), 0, ggml_nbytes(&node));
  } else {
    std::vector<char> bytes(ggml_nbytes(&node));
    ggml_backend_tensor_get(&node, bytes.data(), 0, bytes.size());
    ggml_get_type_traits(node.type)->to_float(bytes.data(), values.data(), std::ssize(values));
  }
  return values;
}

bool after_node(ggml_tensor* node, bool is_question, void* state) {
  const bool is_view = node->op == GGML_OP_VIEW || node->op == GGML_OP_RESHAPE || node->op == GGML_OP_PERMUTE ||
                       node->op == GGML_OP_TRANSPOSE;
  const bool is_comparable =
      !is_view && !ggml_is_empty(node) && ggml_is_contiguous(node) && node->type != GGML_TYPE_I32;
  if (is_question) return is_comparable;

  auto& passes = *static_cast<Passes*>(state);
  const std::string key = std::string(node->name) + ggml_op_desc(node) + std::to_string(ggml_nelements(node));
  if (!passes.is_second) {
    passes.first.emplace(key, values_of(*node));
  } else if (const auto kept = passes.first.lower_bound(key); kept != passes.first.end() && kept->first == key) {
    const std::vector<float> values = values_of(*node);
    double error = 0;
    double signal = 0;
    for (size_t i = 0; i < values.size(); ++i) {
      error += (values[i] - kept->second[i]) * (values[i] - kept->second[i]);
      signal += kept->second[i] * kept->second[i];
    }
    passes.worst = std::max(passes.worst, error / signal);
    passes.first.erase(kept);
  }
  return true;
}

bool run_pass(const char* path, ggml_backend_dev_t device, int prompt, int steps, Passes& passes) {
  std::vector<ggml_backend_dev_t> devices(2);
  if (ggml_backend_dev_type(device) != GGML_BACKEND_DEVICE_TYPE_CPU) devices[0] = device;
  llama_model_params model_params = llama_model_default_params();
  model_params.devices = devices.data();
  const llama_model_ptr model(llama_model_load_from_file(path, model_params));
  if (!model) return false;

  llama_context_params params = llama_context_default_params();
  params.n_ctx = params.n_batch = prompt + steps;
  params.n_threads = params.n_threads_batch = static_cast<int>(std::thread::hardware_concurrency());
  params.cb_eval = after_node;
  params.cb_eval_user_data = &passes;
  const llama_context_ptr context(llama_init_from_model(model.get(), params));
  for (int step = 0; context && step <= steps; ++step) {
    std::vector<llama_token> tokens(step == 0 ? prompt : 1);
    std::ranges::generate(tokens, [next = step]() mutable { return 100 + 13 * next++ % 150; });
    if (llama_decode(context.get(), llama_batch_get_one(tokens.data(), std::ssize(tokens))) != 0) return false;
  }
  return context != nullptr;
}

}  // namespace

int main(int count, char** arguments) try {
  if (count != 5) return 2;
  llama_log_set([](ggml_log_level, const char*, void*) {}, nullptr);
  ggml_backend_load_all();
  Passes passes;
  for (const char* name : {"CPU", static_cast<const char*>(arguments[2])}) {
    ggml_backend_dev_t device = ggml_backend_dev_by_name(name);
    if (device == nullptr || !run_pass(arguments[1], device, std::stoi(arguments[3]), std::stoi(arguments[4]), passes))
      return 2;
    passes.is_second = true;
  }
  std::printf("largest NMSE %g\n", passes.worst);
} catch (const std::exception&) {
  return 2;
}
