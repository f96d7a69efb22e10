#include "diagnose/onnx/random_input.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <random>
#include <set>

#include "base/text.h"
#include "diagnose/onnx/op_kinds.h"

namespace opdiff::onnx {
namespace {

// What the nodes that read an input, or a rearranged copy of it, ask of its values.
class Demands {
 public:
  Demands(const Graph& graph, const std::string& input, const std::map<std::string, Shape>& shapes)
      : copies_{input}, shapes_(shapes) {
    visit(graph);
  }

  std::optional<int64_t> index_limit;
  bool is_positive = false;
  bool is_mask = false;

 private:
  void visit(const Graph& graph) {
    for (const auto& [name, value] : graph.initialisers) shapes_.emplace(name, value.shape);
    for (const Node& node : graph.nodes) {
      for (const Graph* body : bodies_of(node)) visit(*body);
      note_shape(node);
      for (size_t slot = 0; slot < node.inputs.size(); ++slot) {
        if (copies_.contains(node.inputs[slot])) note_use(node, slot);
      }
    }
  }

  void note_shape(const Node& node) {
    if (node.outputs.empty()) return;
    if (const auto* value = node.find<Value>("value"); node.op == "Constant" && value != nullptr) {
      shapes_[node.outputs[0]] = value->shape;
    } else if (is_one_of(node.op, {"Identity", "Cast", "DequantizeLinear"}) && shape_of(node, 0) != nullptr) {
      shapes_[node.outputs[0]] = *shape_of(node, 0);
    }
  }

  void note_use(const Node& node, size_t slot) {
    const std::string& op = node.op;
    const bool rearranges = is_one_of(op, {"Identity", "Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze",
                                           "Transpose", "Expand", "Slice", "Split", "Tile", "Gather"});
    if ((rearranges && slot == 0) || op == "Concat") copies_.insert_range(node.outputs);
    if (slot == 1 && (op.starts_with("Gather") || op.starts_with("Scatter"))) {
      const auto* axis = node.find<int64_t>(op == "GatherBlockQuantized" ? "gather_axis" : "axis");
      limit_by(shape_of(node, 0), op.ends_with("ND") ? std::nullopt : std::optional(axis != nullptr ? *axis : 0));
    }
    if (op == "EmbedLayerNormalization" && (slot < 2 || slot == 8))
      limit_by(shape_of(node, slot == 0 ? 2 : slot == 1 ? 4 : 3), 0);
    if (slot == 1 && is_one_of(op, {"SoftmaxCrossEntropyLoss", "NegativeLogLikelihoodLoss"}))
      limit_by(shape_of(node, 0), 1);
    is_positive |= slot == 0 ? is_one_of(op, {"Log", "Sqrt", "Reciprocal"}) || (op == "Pow" && !squares(node))
                             : is_one_of(op, {"Div", "Mod"});
    is_mask |=
        (op == "Attention" && !node.domain.empty() && slot == 3) || (op == "EmbedLayerNormalization" && slot == 7);
  }

  // Exporters write a square as a power of one constant.
  bool squares(const Node& node) const { return shape_of(node, 1) != nullptr && count_of(*shape_of(node, 1)) == 1; }

  const Shape* shape_of(const Node& node, size_t slot) const {
    const auto found = slot < node.inputs.size() ? shapes_.find(node.inputs[slot]) : shapes_.end();
    return found == shapes_.end() ? nullptr : &found->second;
  }

  // With no axis, the index may be along any. Where the extent is unknown, only 0 is safe.
  void limit_by(const Shape* shape, std::optional<int64_t> axis) {
    const int64_t rank = shape != nullptr ? std::ssize(*shape) : 0;
    const bool is_known = rank > 0 && axis.value_or(0) >= -rank && axis.value_or(0) < rank;
    const int64_t extent = !is_known ? 1 : axis ? (*shape)[(*axis + rank) % rank] : std::ranges::min(*shape);
    index_limit = std::max<int64_t>(std::min(index_limit.value_or(extent), extent), 1);
  }

  std::set<std::string> copies_;
  std::map<std::string, Shape> shapes_;
};

// The standard library's distributions differ between its makers, and a seed must give the same data everywhere.
class Draws {
 public:
  Draws(uint32_t seed, const std::string& name) {
    std::vector<uint32_t> words(name.begin(), name.end());
    words.push_back(seed);
    std::seed_seq sequence(words.begin(), words.end());
    bits_.seed(sequence);
  }

  double uniform() { return std::ldexp(static_cast<double>(bits_() >> 11), -53); }
  double below(double limit) { return std::floor(uniform() * limit); }
  double normal() {
    const double radius = std::sqrt(-2 * std::log(1 - uniform()));
    return radius * std::cos(2 * std::numbers::pi * uniform());
  }

 private:
  std::mt19937_64 bits_;
};

// The extent that a "length" most likely means: the first dynamic one after a batch.
int64_t sequence_length(const Graph& graph, const std::map<std::string, Shape>& shapes) {
  for (const Declared& input : graph.inputs) {
    for (size_t axis = 1; input.shape && shapes.contains(input.name) && axis < input.shape->size(); ++axis) {
      if ((*input.shape)[axis].extent < 0) return shapes.at(input.name)[axis];
    }
  }
  return 1;
}

}  // namespace

Value random_input(const Graph& graph, const Declared& input, const std::map<std::string, Shape>& shapes,
                   uint32_t seed) {
  const Type& type = *input.type;
  const Shape& shape = shapes.at(input.name);
  const Demands demands(graph, input.name, shapes);
  const std::string name = lower_case(input.name);
  const bool is_real = type.kind == Type::Kind::real;
  const int64_t width = shape.empty() ? 1 : shape.back();
  const double type_limit =
      &type == &types::boolean ? 2 : std::ldexp(1.0, type.bits() - (type.is_signed_integer() ? 1 : 0));
  const auto length = static_cast<double>(sequence_length(graph, shapes));

  Draws draws(seed, input.name);
  const auto draw = [&](int64_t index) -> double {
    if (demands.is_mask || name.contains("mask")) return index % width < width - width / 4 ? 1 : 0;  // A padded tail.
    if (demands.index_limit)
      return draws.below(std::min(static_cast<double>(*demands.index_limit), is_real ? 256 : type_limit));
    if (is_real) return demands.is_positive || name.contains("scale") ? 0.5 + draws.uniform() : draws.normal();
    if (name.contains("len")) return std::min(length, type_limit - 1);
    // Narrow integers are pixels or quantised values. Wide ones may be counts or extents, so they stay small.
    if (type.bits() > 16) return 1 + draws.below(4);
    if (demands.is_positive) return 1 + draws.below(type_limit - 1);
    return type.is_signed_integer() ? draws.below(2 * type_limit) - type_limit : draws.below(type_limit);
  };
  std::vector<double> values(count_of(shape));
  for (int64_t index = 0; index < std::ssize(values); ++index) values[index] = draw(index);
  const Value tensor = Value::of(type, shape, values);
  return input.is_sequence ? Value::sequence(type, {tensor}) : tensor;
}

}  // namespace opdiff::onnx
