#include "reference/ggml/rules.h"
#include "reference/matmul.h"

namespace opdiff {
namespace {

using enum Arithmetic;

bool is_excluded(const Op& op, Arithmetic arithmetic) {
  // The loosest arithmetic would excuse errors of 2%, and ggml's CPU backend never uses it.
  if (arithmetic == q8_exact_sums && op.backend == "CPU") return true;
  // GGML_PREC_F32 binds the sums only: the CPU backend still rounds the operands.
  return op.params[0] != 0 && arithmetic == float16_sums;
}

Work plan_mul_mat(const Op& op, Arithmetic arithmetic) {
  return is_excluded(op, arithmetic) ? Work() : matmul(op.inputs[0], op.inputs[1], arithmetic);
}

Work plan_mul_mat_id(const Op& op, Arithmetic arithmetic) {
  if (is_excluded(op, arithmetic)) return {};
  return matmul_by_expert(op.inputs[0], op.inputs[1], op.inputs[2], arithmetic);
}

std::string_view unmodelled_product(const Op& op) {
  const bool may_round_to_fp4 =
      op.backend.starts_with("CUDA") && op.inputs[0].type->name.ends_with("fp4") && op.inputs[1].rows() > 1;
  return may_round_to_fp4 ? "CUDA may round its activations to 4 bits, which has no budget" : "";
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
      {"MUL_MAT", "", any_product, plan_mul_mat, unmodelled_product},
      {"MUL_MAT_ID", "", any_product, plan_mul_mat_id, unmodelled_product},
      {"OUT_PROD", "", {float32, float16_products}, plan_out_prod},
  };
}

}  // namespace opdiff
