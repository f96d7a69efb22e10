#include "engines/ggml/node.h"

#include <algorithm>

namespace opdiff {

static_assert(GGML_MAX_SRC == std::tuple_size_v<decltype(Op::inputs)> && GGML_MAX_OP_PARAMS == sizeof(Op::params));

bool computes_nothing(const ggml_tensor& node) {
  constexpr std::array views{GGML_OP_NONE, GGML_OP_VIEW, GGML_OP_RESHAPE, GGML_OP_PERMUTE, GGML_OP_TRANSPOSE};
  return std::ranges::contains(views, node.op) || ggml_is_empty(&node) || (node.flags & GGML_TENSOR_FLAG_COMPUTE) == 0;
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
  Op op{.op = ggml_op_name(node.op), .name = node.name};
  if (op.op != ggml_op_desc(&node)) op.variant = ggml_op_desc(&node);
  std::ranges::copy(node.op_params, op.params.begin());
  return op;
}

const ggml_tensor* input_of(const ggml_tensor& node, int index) {
  return node.op == GGML_OP_CPY && index == 1 ? nullptr : node.src[index];
}

}  // namespace opdiff
