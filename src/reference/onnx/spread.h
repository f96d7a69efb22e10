// Budgets for ops of too many steps to bound by hand.
#pragma once

#include "graph/onnx/walker.h"
#include "reference/onnx/rule.h"

namespace opdiff::onnx {

// `run` gives an op's outputs, and has each of its steps run by the runner that it gets. The budget of an output
// element is a multiple of the furthest that several `perturbed` runs move it.
Results by_spread(const Args& args, const std::function<std::vector<Value>(const NodeRunner&)>& run);

}  // namespace opdiff::onnx
