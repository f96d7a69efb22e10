#pragma once

#include <ggml-cpp.h>

namespace opdiff {

// Has room for one small graph and a few dozen tensors, without their data.
inline ggml_context_ptr small_context() {
  return ggml_context_ptr(ggml_init({.mem_size = 64 << 10, .no_alloc = true}));
}

inline ggml_cgraph* small_graph(const ggml_context_ptr& context) {
  return ggml_new_graph_custom(context.get(), 16, false);
}

// Computes the node from whatever its sources hold.
inline ggml_cgraph* graph_of_one(const ggml_context_ptr& context, ggml_tensor* node) {
  ggml_cgraph* graph = small_graph(context);
  ggml_graph_add_node(graph, node);
  return graph;
}

}  // namespace opdiff
