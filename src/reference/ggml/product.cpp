#include "reference/ggml/rules.h"
#include "reference/matmul.h"

namespace opdiff {
namespace {

using enum Arithmetic;

// GGML_PREC_F32 binds the sums only: ggml's own CPU backend still rounds the operands.
bool breaks_asked_precision(const Op& op, Arithmetic arithmetic) {
  return op.params[0] != 0 && arithmetic == float16_sums;
}

Work plan_mul_mat(const Op& op, Arithmetic arithmetic) {
  return breaks_asked_precision(op, arithmetic) ? Work() : matmul(op.inputs[0], op.inputs[1], arithmetic);
}

Work plan_mul_mat_id(const Op& op, Arithmetic arithmetic) {
  if (breaks_asked_precision(op, arithmetic)) return {};
  return matmul_by_expert(op.inputs[0], op.inputs[1], op.inputs[2], arithmetic);
}

Work plan_out_prod(const Op& op, Arithmetic arithmetic) {
  const Tensor& left = op.inputs[0];
  if (left.type->is_quantised()) throw NoReference("its quantised blocks run across the sum");
  return matmul(left.permuted({1, 0, 2, 3}), op.inputs[1].permuted({1, 0, 2, 3}), arithmetic);
}

}  // namespace

Rules ggml_product_rules() {
  const std::vector any_product{float32,          float16_operands, bfloat16_operands,   q8_blocks_of_32,
                                q8_blocks_of_256, float16_products, q8_float16_products, float16_sums,
                                bfloat16_result,  q8_exact_sums};
  return {
      {"MUL_MAT", "", any_product, plan_mul_mat},
      {"MUL_MAT_ID", "", any_product, plan_mul_mat_id},
      {"OUT_PROD", "", {float32, float16_products}, plan_out_prod},
  };
}

}  // namespace opdiff
