#include "engines/ggml/capture.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "base/parallel.h"
#include "engines/ggml/built_order.h"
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

std::string kernel_of(const records::OpBegins& op) {
  std::vector<std::string_view> types;
  for (const Placed& input : op.inputs) {
    if (!input.type.empty()) types.push_back(input.type);
  }
  return opdiff::kernel_of(op.backend, full_op_name(op.op, op.variant), types);
}

}  // namespace

void Capture::begin_graph(Nodes nodes, int step) {
  nodes_ = nodes;
  next_node_ = 0;
  built_at_ = built_order(nodes);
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
  records::OpBegins labels{op.op, op.variant, op.name, backend, identities_[&node], op.params};
  labels.views = views_after(node);
  labels.built_at = built_at_[&node];
  if ((node.flags & GGML_TENSOR_FLAG_OUTPUT) != 0) labels.later_reads = {placed_at(node, Placed::nowhere, 0)};
  begin_op(node, std::move(labels));
}

// A scheduler reorders the nodes in place, perhaps after begin_graph, so they are read only now.
std::vector<records::PlacedView> Capture::views_after(const ggml_tensor& node) {
  std::vector<records::PlacedView> views;
  auto next = std::ranges::find(nodes_.subspan(next_node_), &node);
  if (next == nodes_.end()) return views;
  for (++next; next != nodes_.end() && computes_nothing(**next); ++next) {
    const ggml_tensor& view = **next;
    if (view.view_src == nullptr || view.src[0] == nullptr || !is_view(view)) continue;
    views.push_back({ggml_op_name(view.op), placed_at(view, Placed::nowhere, 0),
                     placed_at(*view.src[0], Placed::nowhere, 0), built_at_[&view]});
  }
  next_node_ = next - nodes_.begin();
  return views;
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
  if (!avoided_.empty() && avoided_.contains(kernel_of(begun_))) begun_.unreadable = avoided_reason;
  watch_for_strays(node);
  channel_.send(begun_);
  set_inside_op(true);
}

void Capture::watch_for_strays(const ggml_tensor& node) {
  // Reading an input again costs as much as reading it did, so large ones are left to the probes.
  constexpr size_t largest_watched_input = 256 << 10;
  stray_watch_.reset();
  // Optimisers and custom ops change their inputs by design.
  if (!known_ops_.contains(full_op_name(begun_.op, begun_.variant))) return;
  stray_watch_.emplace(node, address(begun_.output_before));
  for (int i = 0; i < std::ssize(begun_.inputs); ++i) {
    const Placed& input = begun_.inputs[i];
    if (!input.type.empty() && input.file == Placed::shared_memory && can_read_back(*node.src[i]) &&
        ggml_nbytes(node.src[i]) <= largest_watched_input) {
      stray_watch_->add_input(i, address(input));
    }
  }
}

// If the CPU is what stops, later ops make do with zeros.
void Capture::substitute_result(const ggml_tensor& node, ggml_backend_t cpu) {
  const Placed result = begun_.backend != "CPU" ? run_on_cpu(node, cpu) : Placed();
  const std::vector<std::byte> zeros(result.type.empty() ? ggml_nbytes(&node) : 0);
  ggml_tensor target = node;
  ggml_backend_tensor_set(&target, zeros.empty() ? address(result) : zeros.data(), 0, ggml_nbytes(&node));
  stray_watch_.reset();
}

void Capture::end_op(const ggml_tensor& node, ggml_backend_t cpu) {
  const bool needs_cpu = cpu != nullptr && begun_.backend != "CPU" && begun_.unreadable.empty() &&
                         !known_ops_.contains(full_op_name(begun_.op, begun_.variant));
  if (must_avoid_op()) substitute_result(node, cpu);
  records::OpEnds ended{copy_out(node), needs_cpu};
  if (const auto stray = stray_watch_ ? stray_watch_->find(address(ended.output)) : std::nullopt)
    ended.stray = {*stray};
  set_inside_op(false);
  channel_.send(ended);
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
