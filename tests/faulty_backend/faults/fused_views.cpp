// Fused groups with views inside: RoPE into the KV cache, and the choice of experts.
#include <vector>

#include "faulty_backend/fault.h"
#include "faulty_backend/group.h"

namespace opdiff::faulty {
namespace {

const std::vector rope_store{GGML_OP_ROPE, GGML_OP_VIEW, GGML_OP_SET_ROWS};
const std::vector routing{GGML_OP_SOFT_MAX, GGML_OP_RESHAPE, GGML_OP_ARGSORT, GGML_OP_VIEW, GGML_OP_GET_ROWS};
const std::vector<std::size_t> expert_ids{2, 3};

bool rope_head_stride(Group& group) {
  group[0].src(0).nb[1] /= 2;  // The size of the cache's elements, where the input's was meant.
  return group.compute();
}

bool routing_weights(Group& group) {
  group[0].compute();
  group[2].compute();
  const ggml_tensor& ids = group[4].copy_src(1);
  for_each_index(ids, [&](Index index) { set(ids, index, static_cast<float>(index[0])); });
  return group.compute();
}

bool compute_plainly(Group& group) { return group.compute(); }

}  // namespace

std::vector<Fault> fused_view_faults() {
  return {
      fused("fused-rope-store-stride", {rope_store, rope_head_stride}, on("llama"),
            "heads are read at the stride that they have in the f16 cache"),
      fused("fused-routing-weights", {routing, routing_weights, expert_ids}, on("moe"),
            "the experts are right, but their weights are picked by rank, not by id"),
      fused("honest-fused-rope-store", {rope_store, compute_plainly}, on("llama"),
            "not a bug: rotated keys go straight to the cache", Kind::none, FieldKind::none),
      fused("honest-fused-routing", {routing, compute_plainly, expert_ids}, on("moe"),
            "not a bug: the group writes ids and weights, and no probabilities", Kind::none, FieldKind::none),
  };
}

}  // namespace opdiff::faulty
