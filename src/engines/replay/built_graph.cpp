#include "engines/replay/built_graph.h"

#include <algorithm>
#include <stdexcept>

#include "engines/ggml/node.h"

namespace opdiff {
namespace {

ggml_op op_named(std::string_view name) {
  for (int id = 0; id < GGML_OP_COUNT; ++id) {
    if (name == ggml_op_name(static_cast<ggml_op>(id))) return static_cast<ggml_op>(id);
  }
  return GGML_OP_NONE;
}

// The variant's number is a parameter, and it changes between ggml's versions as op numbers do.
bool set_variant(ggml_tensor& node, std::string_view variant) {
  if (node.op != GGML_OP_UNARY && node.op != GGML_OP_GLU) return true;
  const int count = node.op == GGML_OP_UNARY ? int{GGML_UNARY_OP_COUNT} : int{GGML_GLU_OP_COUNT};
  for (node.op_params[0] = 0; node.op_params[0] < count; ++node.op_params[0]) {
    if (variant == ggml_op_desc(&node)) return true;
  }
  return false;
}

// An op that this ggml lacks stays GGML_OP_NONE.
void set_op(ggml_tensor& node, const Op& op) {
  std::ranges::copy(op.params, node.op_params);
  node.op = op_named(op.op);
  if (!set_variant(node, op.variant)) node.op = GGML_OP_NONE;
  op.name.copy(node.name, sizeof node.name - 1);
}

ggml_op view_named(std::string_view name) {
  const ggml_op op = op_named(name);
  return op == GGML_OP_RESHAPE || op == GGML_OP_PERMUTE || op == GGML_OP_TRANSPOSE ? op : GGML_OP_VIEW;
}

}  // namespace

BuiltGraph::BuiltGraph(std::span<const Op> ops) : nodes_(wire(ops)) {
  tensors_.reserve(nodes_.size());
  for (const Node& node : nodes_) {
    ggml_tensor& tensor = tensors_.emplace_back(leaf_like(node.part.layout));
    for (size_t i = 0; i < node.sources.size(); ++i) {
      if (node.sources[i] >= 0) tensor.src[i] = &tensors_[node.sources[i]];
    }
    if (node.role == Node::Role::leaf) continue;
    tensor.flags = GGML_TENSOR_FLAG_COMPUTE;
    if (node.role == Node::Role::view) {
      tensor.op = view_named(node.view_op);
    } else {
      set_op(tensor, ops[node.op]);
      op_nodes_.push_back(static_cast<int>(tensors_.size()) - 1);
    }
  }
}

std::string BuiltGraph::refusal(int op, ggml_backend_t backend) const {
  const ggml_tensor& tensor = node(op);
  if (tensor.op == GGML_OP_NONE) return "this build's ggml has no such op";
  if (std::string_view(ggml_op_name(tensor.op)).contains("CUSTOM"))
    return "it calls a function of the recorded program";
  if (tensor.src[0] == nullptr && tensor.op != GGML_OP_ARANGE) return "the recording lacks one of its inputs";
  return ggml_backend_supports_op(backend, &tensor) ? "" : "the device does not support it";
}

void BuiltGraph::set_root(size_t index) {
  const Node& node = nodes_[index];
  if (node.root < 0) return;
  tensors_[index].view_src = &tensors_[node.root];
  tensors_[index].view_offs = node.part.home.address - nodes_[node.root].part.home.address;
}

void BuiltGraph::locate(DeviceMemory& memory) {
  for (size_t i = 0; i < nodes_.size(); ++i) {
    const Node& node = nodes_[i];
    ggml_tensor& tensor = tensors_[i];
    memory.point(tensor, node.part.home);
    if (node.root >= 0 && tensors_[node.root].buffer == tensor.buffer) set_root(i);
    ggml_backend_buffer_init_tensor(tensor.buffer, &tensor);
  }
}

ggml_cgraph* BuiltGraph::build() {
  const size_t size = 2 * tensors_.size();
  context_.reset(ggml_init({.mem_size = ggml_graph_overhead_custom(size, false), .no_alloc = true}));
  ggml_cgraph* graph = ggml_new_graph_custom(context_.get(), size, false);
  for (ggml_tensor& tensor : tensors_) ggml_build_forward_expand(graph, &tensor);
  return graph;
}

void BuiltGraph::compute(ggml_backend_t backend) {
  const ggml_status status = ggml_backend_graph_compute(backend, build());
  if (status != GGML_STATUS_SUCCESS) throw std::runtime_error(ggml_status_to_string(status));
}

// Only a scheduler calls the optimiser. It does so before it gives out memory, so the tensors need none.
std::vector<int> BuiltGraph::optimised_order(ggml_backend_t backend, ggml_backend_t cpu) {
  std::array backends{backend, cpu};
  const ggml_backend_sched_ptr scheduler(
      ggml_backend_sched_new(backends.data(), nullptr, backend == cpu ? 1 : 2, 4 * tensors_.size(), false, false));
  for (size_t i = 0; i < nodes_.size(); ++i) {
    set_root(i);
    ggml_backend_sched_set_tensor_backend(scheduler.get(), &tensors_[i], backend);
  }
  ggml_cgraph* graph = build();
  ggml_backend_sched_split_graph(scheduler.get(), graph);
  std::vector<int> order;
  for (const ggml_tensor* tensor : std::span(ggml_graph_nodes(graph), ggml_graph_n_nodes(graph))) {
    if (const Node& node = nodes_.at(tensor - tensors_.data()); node.op >= 0) order.push_back(node.op);
  }
  return order;
}

}  // namespace opdiff
