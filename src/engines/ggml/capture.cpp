#include "engines/ggml/capture.h"

#include <cstdlib>
#include <cstring>
#include <utility>

#include "base/parallel.h"
#include "engines/ggml/cpu_rerun.h"
#include "engines/ggml/weights.h"

namespace opdiff {
namespace {

using records::Placed;

constexpr int64_t window_bytes = 32 << 20;

// Backends reorder nodes and names repeat, so a node is known by its name, its shape and its sources' names.
std::string likeness(const ggml_tensor& node) {
  std::string text = std::string(ggml_op_desc(&node)) + " " + ggml_get_name(&node) + " " + ggml_type_name(node.type);
  for (const int64_t extent : node.ne) text.append(" ").append(std::to_string(extent));
  for (const ggml_tensor* source : node.src) {
    if (source != nullptr) text.append(" ").append(original_name(*source));
  }
  return text;
}

}  // namespace

void Capture::begin_graph(Nodes nodes, int step) {
  identities_.clear();
  GraphBegins manifest{.step = step};
  std::unordered_map<std::string, int> namesakes;
  for (const ggml_tensor* node : nodes) {
    if (computes_nothing(*node)) continue;
    const std::string text = likeness(*node);
    identities_[node] = manifest.identities.emplace_back(text + " " + std::to_string(namesakes[text]++));
  }
  channel_.send(manifest);
}

void Capture::begin_op(const ggml_tensor& node, const std::string& backend) {
  const Op op = op_of(node);
  begin_op(node, {op.op, op.variant, op.name, backend, identities_[&node], op.params});
}

void Capture::begin_op(const ggml_tensor& node, records::OpBegins labels) {
  begun_ = std::move(labels);
  if (used_ > window_bytes) {
    channel_.send(records::WindowFull{});
    wait_until_read();
  }
  begun_.output_before = copy_out(node);
  for (int i = 0; i < GGML_MAX_SRC; ++i) {
    const ggml_tensor* input = input_of(node, i);
    if (input == nullptr) continue;
    begun_.inputs.resize(i + 1);
    if (const std::optional<Placed> weight = place_in_files(*input, files_)) {
      begun_.inputs[i] = *weight;
    } else if (input->buffer == node.buffer && input->data == node.data && ggml_nbytes(input) <= ggml_nbytes(&node)) {
      begun_.inputs[i] = placed_at(*input, Placed::shared_memory, begun_.output_before.offset);
    } else if (can_read_back(*input)) {
      begun_.inputs[i] = copy_out(*input);
    } else if (const Placed uploaded = copy_upload(*input); !uploaded.type.empty()) {
      begun_.inputs[i] = uploaded;
    } else {
      begun_.inputs[i] = placed_at(*input, Placed::nowhere, 0);
      begun_.unreadable = "a repacked input cannot be read back, and its original values are not known";
    }
  }
  channel_.send(begun_);
  set_inside_op(true);
}

void Capture::end_op(const ggml_tensor& node, ggml_backend_t cpu) {
  const bool needs_cpu = cpu != nullptr && begun_.backend != "CPU" && begun_.unreadable.empty() &&
                         !known_ops_.contains(full_op_name(begun_.op, begun_.variant));
  const Placed output = copy_out(node);
  set_inside_op(false);
  channel_.send(records::OpEnds{output, needs_cpu});
  if (needs_cpu) channel_.send(records::OpEnds{run_on_cpu(node, cpu)});
}

void Capture::cancel_op() {
  set_inside_op(false);
  channel_.send(records::OpEnds{});
}

void Capture::set_inside_op(bool is_inside) {
  is_inside_op_ = is_inside;
  if (guest_.on_op_boundary) guest_.on_op_boundary(is_inside);
}

Placed Capture::run_on_cpu(const ggml_tensor& node, ggml_backend_t cpu) {
  std::array<void*, GGML_MAX_SRC> inputs{};
  for (size_t i = 0; i < begun_.inputs.size(); ++i) inputs[i] = address(begun_.inputs[i]);
  const Placed output = placed_at(node, Placed::shared_memory, allocate(ggml_nbytes(&node)));
  std::memcpy(address(output), address(begun_.output_before), ggml_nbytes(&node));

  return rerun_on_cpu(cpu, node, inputs, address(output)) ? output : Placed();
}

int32_t Capture::end_step(std::span<const float> logits) {
  Placed values;
  if (!logits.empty()) {
    const Tensor view = Tensor::packed(types::f32, {std::ssize(logits), 1, 1, 1}, nullptr);
    values = {"f32", view.shape, view.strides, Placed::shared_memory, allocate(logits.size_bytes())};
    std::memcpy(address(values), logits.data(), logits.size_bytes());
  }
  channel_.send(records::Logits{values});

  return wait_until_read().next_token;
}

Placed Capture::copy_out(const ggml_tensor& tensor) {
  Placed placed = placed_at(tensor, Placed::shared_memory, allocate(ggml_nbytes(&tensor)));
  if (owner_of(tensor).buffer != nullptr) {
    ggml_backend_tensor_get(&tensor, address(placed), 0, ggml_nbytes(&tensor));
  } else if (tensor.data != nullptr) {
    std::memcpy(address(placed), tensor.data, ggml_nbytes(&tensor));
  }
  return placed;
}

Placed Capture::copy_upload(const ggml_tensor& tensor) {
  if (guest_.uploads == nullptr) return {};
  Placed placed = placed_at(tensor, Placed::shared_memory, allocate(ggml_nbytes(&tensor)));
  return guest_.uploads->read(tensor, address(placed)) ? placed : Placed();
}

int64_t Capture::allocate(size_t bytes) {
  constexpr int64_t cache_line = 64;
  const int64_t size = divide_up(static_cast<int64_t>(bytes), cache_line) * cache_line;
  shared_memory_.range(used_, size);
  return std::exchange(used_, used_ + size);
}

std::byte* Capture::address(const Placed& placed) const {
  if (placed.type.empty()) return nullptr;
  const Mapping& home = placed.file == Placed::shared_memory ? shared_memory_ : files_[placed.file].mapping;
  return home.bytes().data() + placed.offset;
}

records::Reply Capture::wait_until_read() {
  used_ = 0;
  const std::optional<records::Record> record = channel_.receive();
  if (!record) std::_Exit(EXIT_FAILURE);  // opdiff has gone.
  return std::get<records::Reply>(*record);
}

}  // namespace opdiff
