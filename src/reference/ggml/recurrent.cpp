#include "reference/recurrent.h"

#include "reference/ggml/rules.h"
#include "reference/shapes.h"
#include "reference/short_convolution.h"
#include "reference/triangular.h"

namespace opdiff {
namespace {

Work plan_ssm_conv(const Op& op, Arithmetic) { return short_convolution(op.inputs[0], op.inputs[1], op.output.shape); }

Work plan_ssm_scan(const Op& op, Arithmetic) {
  const auto& in = op.inputs;
  return selective_scan(
      {.states = in[0], .x = in[1], .step = in[2], .rate = in[3], .write = in[4], .read = in[5], .slots = in[6]},
      op.output.size());
}

Work plan_wkv6(const Op& op, Arithmetic) {
  const auto& in = op.inputs;
  return rwkv6({.query = in[2], .key = in[0], .value = in[1], .decay = in[4], .states = in[5]}, in[3],
               op.output.size());
}

Work plan_gated_linear_attention(const Op& op, Arithmetic) {
  const auto& in = op.inputs;
  return gated_linear_attention({.query = in[2], .key = in[0], .value = in[1], .decay = in[3], .states = in[4]},
                                op.real_param(0), op.output.size());
}

Work plan_wkv7(const Op& op, Arithmetic) {
  const auto& in = op.inputs;
  return rwkv7({.query = in[0], .key = in[2], .value = in[3], .decay = in[1], .states = in[6]}, in[4], in[5],
               op.output.size());
}

Work plan_gated_delta_net(const Op& op, Arithmetic) {
  const auto& in = op.inputs;
  return gated_delta_net({.query = in[0], .key = in[1], .value = in[2], .gate = in[3], .beta = in[4], .states = in[5]},
                         op.output.size());
}

Work plan_solve_tri(const Op& op, Arithmetic) {
  require_fit(op.output.shape == op.inputs[1].shape);
  return solve_lower_triangular(op.inputs[0], op.inputs[1]);
}

}  // namespace

Rules ggml_recurrent_rules() {
  using enum Arithmetic;
  return {
      {"SSM_CONV", "", {float32}, plan_ssm_conv},   {"SSM_SCAN", "", {float32}, plan_ssm_scan},
      {"RWKV_WKV6", "", {float32}, plan_wkv6},      {"GATED_LINEAR_ATTN", "", {float32}, plan_gated_linear_attention},
      {"RWKV_WKV7", "", {float32}, plan_wkv7},      {"GATED_DELTA_NET", "", {float32}, plan_gated_delta_net},
      {"SOLVE_TRI", "", {float32}, plan_solve_tri},
  };
}

}  // namespace opdiff
