// RMS_NORM fused with the MUL by its weights, or with the ADD before it.
#include <cmath>
#include <vector>

#include "faulty_backend/fault.h"
#include "faulty_backend/group.h"

namespace opdiff::faulty {
namespace {

const std::vector norm_mul{GGML_OP_RMS_NORM, GGML_OP_MUL};

bool has_one_row_of_weights(Group& group) {
  const ggml_tensor& weights = group.other_operand(1);
  return ggml_nrows(&weights) == 1 && weights.ne[0] == group.out().ne[0] &&
         ggml_are_same_shape(&group[0].out(), &group.out());
}

template <typename Real>
Real inverse_rms(Group& group, const Index& row) {
  const std::vector<float> values = read_row(group[0].src(0), row);
  Real squares = 0;
  for (const Real value : values) {
    squares += value * value;
  }
  return 1 / std::sqrt((squares / static_cast<Real>(values.size())) + group[0].param<float>(0));
}

// Each block of a row is a workgroup that finds the row's scale for itself. Weights apply before the scale does.
template <typename Real>
bool normalise_in_blocks(Group& group, std::int64_t block) {
  if (!has_one_row_of_weights(group)) {
    return false;
  }
  const ggml_tensor& weights = group.other_operand(1);
  Real scale = 0;
  for_each_index(group.out(), [&](Index index) {
    if (index[0] % block == 0) {
      scale = inverse_rms<Real>(group, {0, index[1], index[2], index[3]});
    }
    set(group.out(), index, static_cast<float>(Real{get(group[0].src(0), index)} * get(weights, {index[0]}) * scale));
  });
  return true;
}

template <typename Real>
bool honest_norm(Group& group) {
  group[0].copy_src(0);
  return normalise_in_blocks<Real>(group, group.out().ne[0]);
}

bool norm_overlap(Group& group) { return normalise_in_blocks<float>(group, 64); }

bool norm_epsilon(Group& group) {
  group[0].set_param(0, group[1].param<float>(0));
  return group.compute();
}

bool norm_assertion(Group& group) {
  GGML_ASSERT(group.out().ne[0] % 1024 == 0 && "planted crash in a fused kernel");
  return group.compute();
}

bool compute_plainly(Group& group) { return group.compute(); }

}  // namespace

std::vector<Fault> fused_norm_faults() {
  return {
      fused("fused-norm-epsilon", {norm_mul, norm_epsilon}, on("llama"),
            "epsilon is read from the MUL's parameters, where it is 0"),
      fused("fused-norm-overlap", {norm_mul, norm_overlap}, on("llama"),
            "blocks of a row read what earlier blocks wrote, if the output is on top of the input"),
      fused("fused-add-norm-lost-sum",
            {.nodes = {GGML_OP_ADD, GGML_OP_RMS_NORM}, .kernel = compute_plainly, .checks_use_counts = false},
            on("llama"), "the sum is not written, although the next residual needs it"),
      fused("fused-norm-crash", {norm_mul, norm_assertion}, on("llama"),
            "only the fused kernel asserts that rows are multiples of 1024", Kind::crash, FieldKind::none),
      fused("honest-fused-norm", {norm_mul, honest_norm<float>}, on("llama"),
            "not a bug: weights apply before the scale", Kind::none, FieldKind::none),
      fused("honest-fused-norm-double", {norm_mul, honest_norm<double>}, on("llama"),
            "not a bug: the group rounds once, from float64", Kind::none, FieldKind::none),
      fused("honest-fused-add-norm", {{GGML_OP_ADD, GGML_OP_RMS_NORM, GGML_OP_MUL}, compute_plainly, {0}}, on("llama"),
            "not a bug: the group writes both the sum and its norm", Kind::none, FieldKind::none),
  };
}

}  // namespace opdiff::faulty
