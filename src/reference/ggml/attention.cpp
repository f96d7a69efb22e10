#include "reference/attention.h"

#include <bit>
#include <cmath>

#include "reference/ggml/rules.h"

namespace opdiff {
namespace {

using enum Arithmetic;

// ALiBi: slopes fall geometrically over the largest power of two of heads, and further heads take the half steps.
std::vector<double> alibi_slopes(int64_t heads, double max_bias) {
  if (max_bias <= 0) return {};
  const auto whole = static_cast<double>(std::bit_floor(static_cast<uint64_t>(heads)));
  std::vector<double> slopes(heads);
  for (double head = 0; double& slope : slopes) {
    slope = std::exp2(-max_bias / whole * (head < whole ? head + 1 : head - whole + 0.5));
    ++head;
  }
  return slopes;
}

Logits logits_of(const Op& op, const Tensor& mask, const Tensor& sinks) {
  return {.scale = op.real_param(0),
          .mask = mask,
          .slopes = alibi_slopes(op.inputs[0].shape[2], op.real_param(1)),
          .sinks = sinks};
}

Work plan_soft_max(const Op& op, Arithmetic) {
  return softmax(op.inputs[0], logits_of(op, op.inputs[1], op.inputs[2]));
}

Work plan_flash_attention(const Op& op, Arithmetic arithmetic) {
  Logits logits = logits_of(op, op.inputs[3], op.inputs[4]);
  logits.soft_cap = op.real_param(2);
  return attention({op.inputs[0], op.inputs[1], op.inputs[2], std::move(logits), op.params[3] != 0}, arithmetic);
}

}  // namespace

Rules ggml_attention_rules() {
  return {
      {"SOFT_MAX", "", {float32}, plan_soft_max},
      {"FLASH_ATTN_EXT",
       "",
       {float32, float16_operands, bfloat16_operands, q8_blocks_of_32, float16_products, q8_float16_products,
        float16_sums, bfloat16_result, q8_exact_sums},
       plan_flash_attention},
  };
}

}  // namespace opdiff
