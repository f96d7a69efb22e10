#include "reference/movement.h"

#include <cmath>

#include "reference/ggml/rules.h"
#include "reference/indexing.h"
#include "reference/overlay.h"
#include "reference/sequence.h"

namespace opdiff {
namespace {

constexpr int64_t unbounded = std::numeric_limits<int64_t>::max();

Work copy(const Op& op, Arithmetic) { return convert(op.inputs[0], *op.output.type); }
Work get_rows(const Op& op, Arithmetic) { return gather_rows(op.inputs[0], op.inputs[1]); }
Work set_rows(const Op& op, Arithmetic) { return scatter_rows(op.inputs[2], op.inputs[0], op.inputs[1]); }
Work concat(const Op& op, Arithmetic) { return concatenate({op.inputs[0], op.inputs[1]}, op.params[0]); }

// The parameters are three strides and an offset, in bytes.
PatchPlace patch_place(const Op& op) {
  const auto elements = [&](int param) {
    const int64_t bytes = static_cast<uint32_t>(op.params[param]);
    const Type& type = *op.output.type;
    if (type.is_quantised() || bytes % type.block_bytes != 0) throw NoReference("it writes parts of elements");
    return bytes / type.block_bytes;
  };
  return {elements(3), {elements(0), elements(1), elements(2)}};
}

Work set(const Op& op, Arithmetic) { return set_patch(op.inputs[0], op.inputs[1], patch_place(op)); }
Work acc(const Op& op, Arithmetic) { return add_patch(op.inputs[0], op.inputs[1], patch_place(op)); }

Work repeat(const Op& op, Arithmetic) { return extend(op.inputs[0], op.output.shape, {}, Border::wrap); }

Work pad(const Op& op, Arithmetic) {
  const Dims origin{op.params[0], op.params[2], op.params[4], op.params[6]};
  return extend(op.inputs[0], op.output.shape, origin, op.params[8] != 0 ? Border::wrap : Border::zeros);
}

Work pad_reflect(const Op& op, Arithmetic) {
  return extend(op.inputs[0], op.output.shape, {op.params[0], 0, 0, 0}, Border::reflect);
}

Work roll(const Op& op, Arithmetic) {
  return extend(op.inputs[0], op.output.shape, {op.params[0], op.params[1], op.params[2], op.params[3]}, Border::wrap);
}

Work diag(const Op& op, Arithmetic) {
  Tensor square = op.inputs[0];
  if (square.shape[1] != 1) throw mismatched_shapes();
  square.shape[1] = square.shape[0];
  square.strides[1] = 0;
  return keep_diagonals(square, 0, 0, 0);
}

Work mask_inf(const Op& op, Arithmetic) { return keep_diagonals(op.inputs[0], -unbounded, op.params[0], -INFINITY); }
Work mask_zero(const Op& op, Arithmetic) { return keep_diagonals(op.inputs[0], -unbounded, op.params[0], 0); }

Work tri(const Op& op, Arithmetic) {
  // In the order of ggml_tri_type.
  constexpr auto kept =
      std::to_array<std::pair<int64_t, int64_t>>({{0, unbounded}, {1, unbounded}, {-unbounded, 0}, {-unbounded, -1}});
  if (op.params[0] < 0 || op.params[0] >= std::ssize(kept)) throw NoReference("its kind of triangle is unknown");
  const auto [lowest, highest] = kept[op.params[0]];
  return keep_diagonals(op.inputs[0], lowest, highest, 0);
}

Work win_part(const Op& op, Arithmetic) { return split_windows(op.inputs[0], op.params[2]); }

Work win_unpart(const Op& op, Arithmetic) {
  if (op.params[0] != op.inputs[0].shape[1]) throw mismatched_shapes();
  return join_windows(op.inputs[0], op.output.shape[1], op.output.shape[2]);
}

Work get_rel_pos(const Op& op, Arithmetic) { return relative_positions(op.inputs[0], op.output.shape[1]); }
Work fill(const Op& op, Arithmetic) { return constant(op.output.size(), op.real_param(0)); }
Work arange(const Op& op, Arithmetic) { return ramp(op.output.size(), op.real_param(0), op.real_param(2)); }

Work timesteps(const Op& op, Arithmetic arithmetic) {
  if (op.params[0] != op.output.shape[0]) throw mismatched_shapes();
  return timestep_embedding(op.inputs[0], op.params[0], op.params[1], arithmetic);
}

}  // namespace

Rules ggml_movement_rules() {
  using enum Arithmetic;
  return {
      {"DUP", "", {exact}, copy},
      {"CPY", "", {exact}, copy},
      {"CONT", "", {exact}, copy},
      {"GET_ROWS", "", {exact}, get_rows},
      {"SET_ROWS", "", {exact}, set_rows},
      {"SET", "", {exact}, set},
      {"ACC", "", {float32}, acc},
      {"REPEAT", "", {exact}, repeat},
      {"CONCAT", "", {exact}, concat},
      {"PAD", "", {exact}, pad},
      {"PAD_REFLECT_1D", "", {exact}, pad_reflect},
      {"ROLL", "", {exact}, roll},
      {"DIAG", "", {exact}, diag},
      {"DIAG_MASK_INF", "", {exact}, mask_inf},
      {"DIAG_MASK_ZERO", "", {exact}, mask_zero},
      {"TRI", "", {exact}, tri},
      {"WIN_PART", "", {exact}, win_part},
      {"WIN_UNPART", "", {exact}, win_unpart},
      {"GET_REL_POS", "", {exact}, get_rel_pos},
      {"FILL", "", {exact}, fill},
      {"ARANGE", "", {float32}, arange},
      {"TIMESTEP_EMBEDDING", "", {float32, fast_sine}, timesteps},
  };
}

}  // namespace opdiff
