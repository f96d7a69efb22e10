// What libonnx knows of the standard's ops.
#pragma once

#include "graph/onnx/model.h"

namespace opdiff::onnx {

// The standard's definition of a node in terms of other ops, with the node's attributes put in. Empty if it has none.
std::optional<Graph> standard_body(const Node& node, std::span<const Value> inputs);

// Sorted, and with the domain where it is not the main one.
std::vector<std::string> ops_with_standard_bodies();

}  // namespace opdiff::onnx
