#include "engines/program/guest/layout.h"

#include <algorithm>
#include <bit>

#include "engines/ggml/node.h"
#include "engines/ggml/small_graph.h"

namespace opdiff {
namespace {

std::string misplaced(const std::string& field) { return "ggml_tensor has its " + field + " in another place"; }

}  // namespace

std::string layout_fault() {
  if (std::string_view(ggml_type_name(GGML_TYPE_F32)) != "f32") return "its first type is not f32";
  const ggml_context_ptr context = small_context();
  ggml_tensor* leaf = ggml_new_tensor_4d(context.get(), GGML_TYPE_F32, 2, 3, 5, 7);
  // This comes first, since it shows that the other fields lie inside the tensor. It fails for another GGML_MAX_DIMS,
  // GGML_MAX_SRC or GGML_MAX_OP_PARAMS.
  if (ggml_get_name(leaf) != leaf->name) return misplaced("name");
  if (!std::ranges::equal(leaf->ne, Dims{2, 3, 5, 7})) return misplaced("shape");
  if (!std::ranges::equal(leaf->nb, std::array<size_t, 4>{4, 8, 24, 120})) return misplaced("strides");
  if (leaf->buffer != nullptr) return misplaced("buffer");
  ggml_set_input(leaf);
  if (leaf->flags != GGML_TENSOR_FLAG_INPUT) return misplaced("flags");

  // Types are only compared here, so the second may be any.
  const auto second_type = static_cast<ggml_type>(1);
  if (ggml_new_tensor_4d(context.get(), second_type, 256, 1, 1, 1)->type != second_type) return misplaced("type");

  constexpr float factor = 1.25F;
  const ggml_tensor* scaled = ggml_scale(context.get(), leaf, factor);
  if (scaled->src[0] != leaf || scaled->src[1] != nullptr) return misplaced("sources");
  if (scaled->op_params[0] != std::bit_cast<int32_t>(factor)) return misplaced("parameters");
  if (!has_op(*scaled, "SCALE")) return misplaced("op");

  std::array<float, 210> values{};
  leaf->data = values.data();
  const ggml_tensor* view = ggml_view_1d(context.get(), leaf, 1, 3 * sizeof(float));
  if (view->view_src != leaf || view->view_offs != 3 * sizeof(float)) return misplaced("view");
  return view->data == &values[3] ? "" : misplaced("data");
}

}  // namespace opdiff
