#include "graph/onnx/call.h"

#include <algorithm>
#include <format>

#include "base/text.h"

namespace opdiff::onnx {
namespace {

std::string describe_all(const std::vector<Value>& values) {
  constexpr size_t most_shown = 12;
  std::vector<std::string> parts;
  for (const Value& value : values) {
    if (value) parts.push_back(describe(value));
  }
  if (parts.size() > most_shown) {
    parts[most_shown - 1] = std::format("and {} more", parts.size() - most_shown + 1);
    parts.resize(most_shown);
  }
  return joined(parts, ", ");
}

struct AttributeText {
  std::string operator()(int64_t number) const { return std::to_string(number); }
  std::string operator()(double number) const { return std::format("{}", static_cast<float>(number)); }
  std::string operator()(const std::string& text) const { return text; }
  std::string operator()(const Value& value) const { return describe(value); }
  std::string operator()(const std::shared_ptr<const Graph>&) const { return "graph"; }
  std::string operator()(const Declared&) const { return "type"; }
  std::string operator()(const AttributeReference& reference) const { return "@" + reference.name; }
  template <typename T>
  std::string operator()(const std::vector<T>& list) const {
    std::vector<std::string> parts;
    parts.reserve(list.size());
    for (const T& item : list) parts.push_back((*this)(item));
    return "[" + joined(parts, ",") + "]";
  }
};

}  // namespace

Op op_of(Call call, std::string backend) {
  Op op{.op = call.node.op, .name = call.node.label(), .backend = std::move(backend), .group = call.scope};
  for (size_t i = 0; i < std::min(call.inputs.size(), op.inputs.size()); ++i) op.inputs[i] = call.inputs[i].view();
  const auto first = std::ranges::find_if(call.outputs, &Value::is_tensor);
  // Every Op has an output.
  op.output = first == call.outputs.end() ? Tensor::packed(types::f32, {0, 1, 1, 1}, nullptr) : first->view();
  op.call = std::make_shared<const Call>(std::move(call));
  return op;
}

std::string signature(const Call& call) {
  std::string inputs = describe_all(call.inputs);
  if (call.outputs.empty()) return inputs;
  return inputs + (inputs.empty() ? "-> " : " -> ") + describe_all(call.outputs);
}

std::string describe(const Attributes& attributes) {
  std::vector<std::string> parts;
  for (const auto& [name, attribute] : attributes) parts.push_back(name + "=" + std::visit(AttributeText(), attribute));
  return joined(parts, " ");
}

bool draws_random_numbers(const Call& call) {
  const std::string& op = call.node.op;
  if (op != "Dropout") return op.starts_with("Random") || op == "Bernoulli" || op == "Multinomial";
  const auto is_zero = [&](size_t i) { return call.inputs[i].values() == std::vector{0.0}; };
  return call.inputs.size() > 2 && call.inputs[2] && !is_zero(2) && !is_zero(1);
}

}  // namespace opdiff::onnx
