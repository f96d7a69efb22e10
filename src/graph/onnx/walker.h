// Runs a model's graph without knowing any op but If, Loop, Scan and SequenceMap. It enters their bodies and the
// model's functions, hands every other node to its user, and drops each value after its last use.
#pragma once

#include <functional>

#include "graph/onnx/call.h"

namespace opdiff::onnx {

constexpr int deepest_nesting = 32;  // Of bodies and functions together.

class Walker {
 public:
  // `model` must outlive the walker. `name` is for messages.
  Walker(const Model& model, NamedValues inputs, std::string name);
  ~Walker();

  // The next node to run, or null at the end. Set its outputs, which must own their bytes, before calling again.
  // Throws Error if the graph makes no sense.
  Call* next();
  // At the end: the graph's outputs, in order.
  const std::vector<Value>& outputs() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// Gives one value for each of the node's outputs.
using NodeRunner = std::function<std::vector<Value>(const Call&)>;

std::vector<Value> run_graph(const Model& model, NamedValues inputs, const NodeRunner& run, std::string name);

// The body of `function` with the attributes of `caller` put in.
Graph instantiate(const Function& function, const Node& caller);

}  // namespace opdiff::onnx
