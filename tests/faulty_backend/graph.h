// What a backend can learn of the graph that it is given.
#pragma once

#include <ggml.h>

#include <cstddef>
#include <span>

namespace opdiff::faulty {

struct Fusion;

std::span<ggml_tensor*> nodes_of(const ggml_cgraph& graph);

// The op computes nothing.
bool is_view(ggml_op op);
bool is_to_run(const ggml_tensor& node);

// The tensor that owns the memory.
inline const ggml_tensor* storage_of(const ggml_tensor& tensor) {
  return tensor.view_src != nullptr ? tensor.view_src : &tensor;
}

// The nodes from `first` on have the fusion's ops, each feeds a later one, and nothing else needs those that the
// fusion leaves unwritten.
bool can_fuse(const ggml_cgraph& graph, std::size_t first, const Fusion& fusion);

}  // namespace opdiff::faulty
