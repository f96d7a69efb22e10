#include "faulty_backend/graph.h"

#include <algorithm>
#include <bit>
#include <cstdint>

#include "faulty_backend/abi.h"
#include "faulty_backend/fault.h"

namespace opdiff::faulty {
namespace {

// Counts over the whole graph, of which `graph` may be a slice. A node that was added by hand has no count, so 0.
std::int64_t use_count(const ggml_cgraph& graph, const ggml_tensor* node) {
  const std::size_t hash = std::bit_cast<std::uintptr_t>(node) >> 4U;
  for (std::size_t probe = 0; probe < graph.slot_count; ++probe) {
    const std::size_t slot = (hash + probe) % graph.slot_count;
    if (((graph.occupied_slots[slot / 32] >> (slot % 32)) & 1U) == 0) {
      break;
    }
    if (graph.slots[slot] == node) {
      return graph.use_counts[slot];
    }
  }
  return 0;
}

}  // namespace

std::span<ggml_tensor*> nodes_of(const ggml_cgraph& graph) {
  return {graph.nodes, static_cast<std::size_t>(graph.node_count)};
}

bool is_view(ggml_op op) {
  return op == GGML_OP_NONE || op == GGML_OP_VIEW || op == GGML_OP_RESHAPE || op == GGML_OP_PERMUTE ||
         op == GGML_OP_TRANSPOSE;
}

bool is_to_run(const ggml_tensor& node) {
  return !ggml_is_empty(&node) && (node.flags & GGML_TENSOR_FLAG_COMPUTE) != 0;
}

bool can_fuse(const ggml_cgraph& graph, std::size_t first, const Fusion& fusion) {
  const auto rest = nodes_of(graph).subspan(first);
  const auto group = rest.first(std::min(rest.size(), fusion.nodes.size()));
  if (!std::ranges::equal(group, fusion.nodes,
                          [](auto* node, ggml_op op) { return node->op == op && is_to_run(*node); })) {
    return false;
  }
  for (std::size_t place = 0; place + 1 < group.size(); ++place) {
    const ggml_tensor* node = group[place];
    std::int64_t uses_inside = 0;
    for (const ggml_tensor* later : group.subspan(place + 1)) {
      uses_inside += std::ranges::count(later->src, node);
    }
    const bool is_needed_outside = (node->flags & GGML_TENSOR_FLAG_OUTPUT) != 0 ||
                                   !std::ranges::contains(group, storage_of(*node)) ||
                                   (fusion.checks_use_counts && use_count(graph, node) != uses_inside);
    if (uses_inside == 0 || (is_needed_outside && !std::ranges::contains(fusion.also_writes, place))) {
      return false;
    }
  }
  return true;
}

}  // namespace opdiff::faulty
