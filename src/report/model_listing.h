#pragma once

#include "graph/filter.h"

namespace opdiff {

// An ONNX model's inputs, outputs and ops. With a filter, the nodes that it chooses. Throws Error for a bad file.
std::string model_listing(const std::string& path, const Filter& filter);

}  // namespace opdiff
