#pragma once

#include "graph/onnx/model.h"

namespace opdiff::onnx {

// Seeded values that the graph can take: indices within what they index, masks of 0 and 1, lengths that fit, no
// divisor of 0 and no negative under a root. `shapes` has those of all inputs.
Value random_input(const Graph& graph, const Declared& input, const std::map<std::string, Shape>& shapes,
                   uint32_t seed);

}  // namespace opdiff::onnx
