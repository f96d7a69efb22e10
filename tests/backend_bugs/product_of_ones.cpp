// Shows a backend's bug with ggml alone. A product of two matrices of ones is K everywhere, exactly, in any
// arithmetic. This prints the number of elements that are not.
//
//   opdiff_product_of_ones DEVICE K M N
#include <ggml-cpp.h>

#include <algorithm>
#include <cstdio>
#include <string>
#include <vector>

namespace {

template <typename Element>
void fill(ggml_tensor* tensor, Element value) {
  const std::vector<Element> values(ggml_nelements(tensor), value);
  ggml_backend_tensor_set(tensor, values.data(), 0, ggml_nbytes(tensor));
}

}  // namespace

int main(int count, char** arguments) try {
  ggml_backend_load_all();
  const ggml_backend_ptr backend(count == 5 ? ggml_backend_init_by_name(arguments[1], nullptr) : nullptr);
  if (!backend) return 2;
  const int length = std::stoi(arguments[2]);
  const ggml_context_ptr context(ggml_init({.mem_size = 1 << 20, .no_alloc = true}));
  ggml_tensor* weights = ggml_new_tensor_2d(context.get(), GGML_TYPE_F16, length, std::stoi(arguments[3]));
  ggml_tensor* activations = ggml_new_tensor_2d(context.get(), GGML_TYPE_F32, length, std::stoi(arguments[4]));
  ggml_tensor* product = ggml_mul_mat(context.get(), weights, activations);
  ggml_cgraph* graph = ggml_new_graph(context.get());
  ggml_build_forward_expand(graph, product);
  const ggml_backend_buffer_ptr buffer(ggml_backend_alloc_ctx_tensors(context.get(), backend.get()));

  fill(weights, ggml_fp32_to_fp16(1));
  fill(activations, 1.0F);
  fill(product, -1.0F);
  if (ggml_backend_graph_compute(backend.get(), graph) != GGML_STATUS_SUCCESS) return 2;
  std::vector<float> result(ggml_nelements(product));
  ggml_backend_tensor_get(product, result.data(), 0, ggml_nbytes(product));
  std::printf("%td\n", std::ssize(result) - std::ranges::count(result, static_cast<float>(length)));
} catch (const std::exception&) {
  return 2;
}
