#include <ranges>

#include "reference/onnx/product.h"
#include "reference/onnx/rules.h"
#include "tensor/arrange.h"

namespace opdiff::onnx {
namespace {

// One label for each dimension. Those of an ellipsis count down to 1 from its rank, so they align at the right.
std::string labels_of(std::string term, int ellipsis_rank) {
  const size_t dots = term.find("...");
  if (dots == std::string::npos) return term;
  require_fit(ellipsis_rank >= 0);
  std::string numbered;
  for (int d = ellipsis_rank; d > 0; --d) numbered += static_cast<char>(d);
  return term.replace(dots, 3, numbered);
}

struct Equation {
  std::vector<std::string> inputs;
  std::string output;
  std::map<char, int64_t> extents;
};

Equation equation_of(const Args& a) {
  std::string text = a.text("equation", "");
  std::erase(text, ' ');
  const size_t arrow = text.find("->");
  Equation equation;
  std::map<char, int> uses;
  int ellipsis_rank = 0;
  const std::string left = text.substr(0, arrow) + ",";
  for (size_t start = 0; start < left.size(); start = left.find(',', start) + 1) {
    const std::string term = left.substr(start, left.find(',', start) - start);
    const Value& x = a[static_cast<int>(equation.inputs.size())];
    const int own_rank = x.rank() - static_cast<int>(term.size()) + 3;
    if (term.contains("...")) ellipsis_rank = std::max(ellipsis_rank, own_rank);
    const std::string& labels = equation.inputs.emplace_back(labels_of(term, own_rank));
    require_fit(std::ssize(labels) == x.rank());
    for (int d = 0; d < x.rank(); ++d) {
      int64_t& extent = equation.extents.try_emplace(labels[d], 1).first->second;
      extent = broadcast_shape({extent}, {x.shape[d]})[0];
      ++uses[labels[d]];
    }
  }
  require_fit(std::ssize(equation.inputs) == a.count());
  equation.output = labels_of(arrow == std::string::npos ? "..." : text.substr(arrow + 2), ellipsis_rank);
  for (const auto [label, count] : uses) {
    if (arrow == std::string::npos && count == 1 && label >= 'A') equation.output += label;
  }
  return equation;
}

// An input with its dimensions as `labels`, of which it need not have all. A repeated label takes a diagonal.
Value arranged(const Value& x, const std::string& own, const std::string& labels) {
  const Shape own_strides = strides_of(x.shape);
  Shape shape(labels.size(), 1);
  Shape strides(labels.size());
  for (size_t d = 0; d < own.size(); ++d) {
    shape.at(labels.find(own[d])) = x.shape[d];
    strides[labels.find(own[d])] += own_strides[d];
  }
  return strided_copy(x, shape, strides);
}

Shape shape_of(const Equation& equation, const std::string& labels) {
  Shape shape;
  for (const char label : labels) shape.push_back(equation.extents.at(label));
  return shape;
}

// Two inputs make a batch of matrix products.
Result contracted(const Args& a, const Equation& equation, const std::string& summed) {
  std::array<std::string, 3> kept;  // Of both inputs, of the first only, and of the second only.
  for (const char label : equation.output)
    kept[!equation.inputs[0].contains(label) ? 2 : !equation.inputs[1].contains(label)] += label;
  const auto matrices = [&](int input, const std::string& rows, const std::string& columns) {
    const std::string labels = kept[0] + rows + columns;
    const auto size = [&](const std::string& part) { return count_of(shape_of(equation, part)); };
    return broadcast(arranged(a[input], equation.inputs[input], labels), shape_of(equation, labels))
        .reshaped({size(kept[0]), size(rows), size(columns)});
  };
  const Value left = matrices(0, kept[1], summed);
  Result product = product_of(left, matrices(1, summed, kept[2]), a.arithmetic);
  const std::string labels = kept[0] + kept[1] + kept[2];
  product.value.shape = shape_of(equation, labels);
  Shape order;
  for (const char label : equation.output) order.push_back(static_cast<int64_t>(labels.find(label)));
  return transposed(product, order);
}

Results plan_einsum(const Args& a) {
  const Equation equation = equation_of(a);
  std::string summed;
  for (const char label : equation.extents | std::views::keys) {
    if (!equation.output.contains(label)) summed += label;
  }
  const std::string labels = equation.output + summed;
  require_fit(labels.size() == equation.extents.size());
  if (a.count() == 2) return {contracted(a, equation, summed)};

  Value terms = arranged(a[0], equation.inputs[0], labels);
  if (a.count() == 1 && summed.empty()) return {terms};
  for (int i = 1; i < a.count(); ++i) {
    const Value factor = arranged(a[i], equation.inputs[i], labels);
    const auto wide = [](const Value& x) { return is_integer(x) ? x : evaluate(x).value; };
    const Result product = plan_as("Mul", {wide(terms), wide(factor)}, Arithmetic::float32);
    terms = product.work ? evaluate(product).value : product.value;
  }
  Shape shape = shape_of(equation, equation.output);
  shape.push_back(count_of(shape_of(equation, summed)));
  const Attributes last_axis{{"axes", Shape{-1}}, {"keepdims", int64_t{0}}};
  Result total = plan_as("ReduceSum", {terms.reshaped(shape)}, Arithmetic::float32, last_axis);
  total.value.type = a[0].type;
  if (a.count() > 2) total.doubt = "the order of its products has no budget";
  return {total};
}

}  // namespace

NodeRules einsum_rules() { return {{"Einsum", product_arithmetic(), plan_einsum}}; }

}  // namespace opdiff::onnx
