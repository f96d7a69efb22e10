#include "graph/op.h"

#include "graph/onnx/call.h"

namespace opdiff {

std::string full_op_name(std::string_view op, std::string_view variant) {
  return std::string(op).append(variant.empty() ? "" : " ").append(variant);
}

std::string signature(const Op& op) {
  if (op.call) return signature(*op.call);
  std::string text;
  for (const Tensor& input : op.inputs) {
    if (!input) continue;
    text += (text.empty() ? "" : ", ") + describe(input) + (input.is_packed() ? "" : " strided");
  }
  return text + (text.empty() ? "-> " : " -> ") + describe(op.output);
}

std::string kernel_of(const Op& op) {
  std::vector<std::string_view> types;
  for (const Tensor& input : op.inputs) {
    if (input) types.push_back(input.type->name);
  }
  return kernel_of(op.backend, full_op_name(op), types);
}

std::string kernel_of(std::string_view backend, std::string_view op_name,
                      std::span<const std::string_view> input_types) {
  std::string key = std::string(backend).append(" ").append(op_name);
  for (const std::string_view type : input_types) key.append(" ").append(type);
  return key;
}

std::string pattern(const Op& op) {
  std::string key = op.backend + " " + full_op_name(op) + " " + signature(op);
  if (op.call) return key + " " + onnx::describe(op.call->node.attributes);
  return key.append(reinterpret_cast<const char*>(op.params.data()), sizeof op.params);
}

}  // namespace opdiff
