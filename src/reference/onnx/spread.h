// Budgets for ops of too many steps to bound by hand.
#pragma once

#include "reference/onnx/rule.h"

namespace opdiff::onnx {

// `run` gives an op's outputs. With a seed, it moves each step's result by that step's budget, as `perturbed` does.
// The budget of an output element is a multiple of the furthest that several such runs move it.
Results by_spread(const Args& args, const std::function<std::vector<Value>(std::optional<uint64_t> seed)>& run);

}  // namespace opdiff::onnx
