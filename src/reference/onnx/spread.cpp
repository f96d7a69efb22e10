#include "reference/onnx/spread.h"

#include "base/error.h"
#include "formats/onnx/standard.h"
#include "reference/onnx/interpreter.h"
#include "reference/onnx/rules.h"
#include "reference/onnx/steps.h"

namespace opdiff::onnx {
namespace {

// Two push all one way. The others must all land near 0 by chance to leave an element with too small a budget.
constexpr uint64_t runs = 8;
// The centre has honest errors of its own, and a push may be half a budget.
constexpr double margin = 4;

Results plan_body(const Args& args) {
  const Node& node = args.call.node;
  std::optional<Graph> body = standard_body(node, args.call.inputs);
  if (!body) throw NoReference("it has no reference kernel");
  NamedValues inputs;
  for (int i = 0; i < std::ssize(body->inputs); ++i)
    inputs[body->inputs[i].name] = args.has(i) ? args.call.inputs[i] : Value();
  for (size_t i = 0; i < body->outputs.size(); ++i) {
    if (!args.wants(i)) body->outputs[i].name = "";
  }
  std::erase_if(body->outputs, [](const Declared& output) { return output.name.empty(); });
  const Model model{.graph = std::move(*body)};
  return by_spread(args, [&](const NodeRunner& run) {
    try {
      std::vector<Value> outputs = run_graph(model, inputs, run, "its function body");
      for (size_t i = 0; i < node.outputs.size() && i <= outputs.size(); ++i) {
        if (!args.wants(i)) outputs.emplace(outputs.begin() + static_cast<int64_t>(i));
      }
      return outputs;
    } catch (const Error& error) {
      throw NoReference(error.what());
    }
  });
}

}  // namespace

Results by_spread(const Args& args, const std::function<std::vector<Value>(const NodeRunner&)>& run) {
  const std::vector<Value> centres = run(compute);
  Results results(centres.begin(), centres.end());
  if (!args.needs_budget) return results;

  std::vector<std::vector<Estimate>> spreads(centres.size());
  for (size_t i = 0; i < centres.size(); ++i) {
    if (!centres[i].is_tensor() || is_integer(centres[i])) continue;
    for (const double value : centres[i].values()) spreads[i].push_back({value});
  }
  for (uint64_t seed = 0; seed < runs; ++seed) {
    const std::vector<Value> moved = run(perturbed(seed, args.arithmetic == Arithmetic::approximation));
    for (size_t i = 0; i < centres.size(); ++i) {
      if (spreads[i].empty() || moved[i].shape != centres[i].shape) {
        if (!is_same(moved[i], centres[i])) results[i].doubt = "rounding can change its integers or its shape";
        continue;
      }
      for (size_t k = 0; const double value : moved[i].values()) {
        Estimate& spread = spreads[i][k++];
        if (value != spread.value) spread.slack = std::max(margin * std::abs(value - spread.value), spread.slack);
      }
    }
  }
  for (size_t i = 0; i < centres.size(); ++i) {
    if (!spreads[i].empty()) results[i].work = listed(*centres[i].type, centres[i].shape, spreads[i]).work;
  }
  return results;
}

const NodeRule& function_body_rule() {
  static const NodeRule rule{"", {Arithmetic::float32, Arithmetic::approximation}, plan_body};
  return rule;
}

}  // namespace opdiff::onnx
