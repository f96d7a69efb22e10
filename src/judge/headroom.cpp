#include "judge/headroom.h"

#include <algorithm>
#include <tuple>

#include "judge/headroom_attention.h"
#include "judge/headroom_product.h"
#include "judge/headroom_scan.h"

namespace opdiff {
namespace {

RangeUse range_of_conversion(const Tensor& from, const Tensor& to) {
  if (to.type != &types::f16 || from.type == &types::f16 || !holds_reals(from)) return {};
  RangeUse use;
  std::vector<double> losses;
  for (const Extent& row : extents_of_rows(from)) {
    use.largest_input = std::max(use.largest_input, row.largest);
    if (row.norm > 0) losses.push_back(row.subnormal_norm / row.norm);
  }
  use.loss = median(std::move(losses));
  return use;
}

RangeUse range_of(const Op& op) {
  const auto& in = op.inputs;
  const bool may_sum_in_float16 = op.params[0] == 0;  // GGML_PREC_DEFAULT, for a product.
  if (op.op == "MUL_MAT" || (op.op == "MUL_MAT_ID" && in[2])) {
    return range_of_product({.weights = in[0],
                             .activations = in[1],
                             .choices = op.op == "MUL_MAT" ? Tensor() : in[2],
                             .result = op.output,
                             .may_sum_in_float16 = may_sum_in_float16,
                             .are_weights_computed = !op.input_homes[0].is_leaf});
  }
  if (op.op == "FLASH_ATTN_EXT") return range_of_attention(op);
  if (op.op == "IM2COL") return range_of_conversion(in[1], op.output);
  const bool is_copy = op.op == "CPY" || op.op == "DUP" || op.op == "CONT" || op.op == "SET_ROWS";
  return is_copy ? range_of_conversion(in[0], op.output) : RangeUse();
}

auto severity(const Hazard& hazard) {
  return std::tuple(hazard.is_certain(), hazard.kind != Hazard::Kind::underflow, hazard.value);
}

}  // namespace

void Headroom::watch(const Op& op) {
  const RangeUse use = range_of(op);
  if (use.largest_input >= float16_near_limit) add(op, Hazard::Kind::input, use.largest_input);
  if (use.largest_sum >= float16_near_limit) add(op, Hazard::Kind::sum, use.largest_sum);
  if (use.loss >= float16_harmful_loss) add(op, Hazard::Kind::underflow, use.loss);
}

void Headroom::add(const Op& op, Hazard::Kind kind, double value) {
  Hazard hazard{kind, value, op.op, op.name, signature(op), op.step, op.name};
  std::erase_if(hazard.family, [](char c) { return c >= '0' && c <= '9'; });
  const auto known = std::ranges::find_if(hazards_, [&](const Hazard& other) {
    return other.kind == kind && other.op == op.op && other.family == hazard.family;
  });
  if (known == hazards_.end()) {
    hazards_.push_back(std::move(hazard));
  } else {
    hazard.occurrences = ++known->occurrences;
    if (value > known->value) *known = std::move(hazard);
  }
  std::ranges::stable_sort(hazards_, std::greater(), severity);
  if (hazards_.size() > most_hazards) hazards_.pop_back();
}

}  // namespace opdiff
