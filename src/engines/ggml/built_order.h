// A scheduler lets each backend reorder a graph's nodes in place, so the order that the program built must be noted
// first.
#pragma once

#include <functional>
#include <unordered_map>

#include "engines/ggml/node.h"

namespace opdiff {

// Call in place of ggml_backend_sched_alloc_graph, which `allocate` calls.
bool allocate_noting_order(ggml_cgraph* graph, const std::function<bool()>& allocate);

// Each node's place in the graph as it was built, from 1. Call before the graph is computed.
std::unordered_map<const ggml_tensor*, int64_t> built_order(Nodes nodes);

}  // namespace opdiff
