#include "engines/ggml/node.h"

#include <algorithm>

#include "engines/ggml/small_graph.h"

namespace opdiff {

static_assert(GGML_MAX_SRC == std::tuple_size_v<decltype(Op::inputs)> && GGML_MAX_OP_PARAMS == sizeof(Op::params));

namespace {

// Older versions have no such flag, and compute every node.
bool graphs_mark_nodes_to_compute() {
  const ggml_context_ptr context = small_context();
  ggml_tensor* node = ggml_scale(context.get(), ggml_new_tensor_4d(context.get(), GGML_TYPE_F32, 1, 1, 1, 1), 1);
  ggml_build_forward_expand(small_graph(context), node);
  return (node->flags & GGML_TENSOR_FLAG_COMPUTE) != 0;
}

}  // namespace

Nodes nodes_of(ggml_cgraph* graph) { return {ggml_graph_nodes(graph), static_cast<size_t>(ggml_graph_n_nodes(graph))}; }

bool has_op(const ggml_tensor& node, std::string_view name) { return name == ggml_op_name(node.op); }

bool is_view(const ggml_tensor& node) {
  constexpr std::array<std::string_view, 4> views{"VIEW", "RESHAPE", "PERMUTE", "TRANSPOSE"};
  return std::ranges::contains(views, ggml_op_name(node.op));
}

bool computes_nothing(const ggml_tensor& node) {
  static const bool needs_mark = graphs_mark_nodes_to_compute();
  return has_op(node, "NONE") || is_view(node) || ggml_is_empty(&node) ||
         (needs_mark && (node.flags & GGML_TENSOR_FLAG_COMPUTE) == 0);
}

ggml_type ggml_type_named(std::string_view name) {
  int id = 0;
  while (name != ggml_type_name(static_cast<ggml_type>(id))) ++id;
  return static_cast<ggml_type>(id);
}

Tensor view_of(const ggml_tensor& tensor, const void* data) {
  Tensor view{.type = find_type(ggml_type_name(tensor.type)), .data = static_cast<const std::byte*>(data)};
  std::ranges::copy(tensor.ne, view.shape.begin());
  std::ranges::copy(tensor.nb, view.strides.begin());
  return view;
}

Op op_of(const ggml_tensor& node) {
  Op op{.op = ggml_op_name(node.op), .name = ggml_get_name(&node)};
  if (op.op != ggml_op_desc(&node)) op.variant = ggml_op_desc(&node);
  std::ranges::copy(node.op_params, op.params.begin());
  return op;
}

const ggml_tensor* input_of(const ggml_tensor& node, int index) {
  return index == 1 && has_op(node, "CPY") ? nullptr : node.src[index];
}

}  // namespace opdiff
