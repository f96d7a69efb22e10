// Runs ONNX nodes on the reference kernels. Each is a NodeRunner, and throws NoReference with the reason if it lacks
// the op or the inputs make no sense.
#pragma once

#include "graph/onnx/walker.h"
#include "reference/work.h"

namespace opdiff::onnx {

// Each result is computed in float64 and rounded once, to the output's type.
std::vector<Value> compute(const Call& call);

// As `compute`, but each element is then moved as far as an honest backend may move it: by its budget in the loosest
// float32 arithmetic, and by a rounding to its type. Ties in a quantisation fall either way. How far the outputs of
// several such runs of a graph spread shows what rounding alone can do to them.
// `seed` decides the directions: 0 is all up, 1 is all down, and the others are random.
NodeRunner perturbed(uint64_t seed, bool allows_approximations = true);

}  // namespace opdiff::onnx
