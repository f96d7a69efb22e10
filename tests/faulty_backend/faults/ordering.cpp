// Nodes that run in the wrong order. A cache is written and read through different views, with no link between them.
#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include "faulty_backend/fault.h"
#include "faulty_backend/graph.h"
#include "faulty_backend/group.h"

namespace opdiff::faulty {
namespace {

using Nodes = std::span<ggml_tensor*>;

bool is_source(const ggml_tensor* earlier, const ggml_tensor* node) {
  return std::ranges::contains(node->src, earlier);
}

bool is_source_or_writes_one(const ggml_tensor* earlier, const ggml_tensor* node) {
  return is_source(earlier, node) ||
         (!is_view(earlier->op) && std::ranges::any_of(node->src, [&](const ggml_tensor* source) {
           return source != nullptr && storage_of(*source) == storage_of(*earlier);
         }));
}

// Starts each product as early as it can, so that independent ones can share a submission.
template <bool (*MustPrecede)(const ggml_tensor*, const ggml_tensor*)>
void hoist_products(Nodes nodes) {
  for (std::size_t next = 0; next < nodes.size(); ++next) {
    if (nodes[next]->op == GGML_OP_MUL_MAT || is_view(nodes[next]->op)) {
      for (std::size_t at = next; at > 0 && !MustPrecede(nodes[at - 1], nodes[at]); --at) {
        std::swap(nodes[at - 1], nodes[at]);
      }
    }
  }
}

void defer_stores(Nodes nodes) {
  const std::vector all(nodes.begin(), nodes.end());
  std::ranges::stable_partition(nodes, [&](const ggml_tensor* node) {
    return node->op != GGML_OP_SET_ROWS || std::ranges::any_of(all, [&](auto* user) { return is_source(node, user); });
  });
}

// Both results are written, but the product starts before the last row of its activations has arrived.
bool missing_barrier(Group& group) {
  const ggml_tensor& activations = group[0].out();
  if (activations.type != GGML_TYPE_F32) {
    return false;
  }
  const Index last{0, activations.ne[1] - 1, activations.ne[2] - 1, activations.ne[3] - 1};
  const std::vector<float> stale = read_row(activations, last);
  group[0].compute();
  const std::vector<float> late = read_row(activations, last);
  write_row(activations, last, stale);
  group[1].compute();
  write_row(activations, last, late);
  return true;
}

}  // namespace

std::vector<Fault> ordering_faults() {
  return {
      {.name = "reorder-late-stores",
       .op = GGML_OP_SET_ROWS,
       .trigger = on("llama"),
       .description = "stores whose results no node uses are put off to the end of the graph",
       .kind = Kind::fusion,
       .field_kind = FieldKind::reordering,
       .reorder = defer_stores,
       .overtaker = GGML_OP_FLASH_ATTN_EXT},
      {.name = "reorder-early-products",
       .op = GGML_OP_SET_ROWS,
       .trigger = without_flash_attention("llama"),
       .description = "a product of the cached keys is moved before the store of the new ones",
       .kind = Kind::fusion,
       .field_kind = FieldKind::reordering,
       .reorder = hoist_products<is_source>,
       .overtaker = GGML_OP_MUL_MAT},
      {.name = "honest-reordering",
       .op = GGML_OP_MUL_MAT,
       .trigger = without_flash_attention("llama"),
       .description = "not a bug: products start early, but after whatever writes their inputs' memory",
       .kind = Kind::none,
       .reorder = hoist_products<is_source_or_writes_one>},
      fused("missing-barrier", {{GGML_OP_GLU, GGML_OP_MUL_MAT}, missing_barrier, {0}}, on("llama"),
            "in one submission, the product reads its last token before the GLU has written it", Kind::fusion,
            FieldKind::reordering),
  };
}

}  // namespace opdiff::faulty
