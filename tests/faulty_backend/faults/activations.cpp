// UNARY and GLU. Their first parameter selects the function.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <utility>

#include "faulty_backend/fault.h"
#include "faulty_backend/node.h"

namespace opdiff::faulty {
namespace {

constexpr std::size_t limit_param = 3;

template <typename Function>
bool is(const Node& node, Function function) {
  return node.param<Function>(0) == function;
}

void swiglu_swapped(Node& node) {
  if (is(node, GGML_GLU_OP_SWIGLU) && node.has_src(1)) {
    std::swap(node.src(0), node.src(1));
  }
}

void swiglu_limit(Node& node) {
  if (is(node, GGML_GLU_OP_SWIGLU_OAI)) {
    node.set_param(limit_param, std::numeric_limits<float>::max());
  }
}

void swiglu_nan(Node& node) {
  constexpr float overflowing_gate = 6.52F;  // exp(1.702 * gate) passes 65504.
  if (is(node, GGML_GLU_OP_SWIGLU_OAI)) {
    node.compute_then_map(
        [](float gate, float y) { return gate > overflowing_gate ? std::numeric_limits<float>::quiet_NaN() : y; });
  }
}

void geglu_quick(Node& node) {
  if (is(node, GGML_GLU_OP_GEGLU)) {
    node.set_param(0, GGML_GLU_OP_GEGLU_QUICK);
  }
}

void gelu_quick(Node& node) {
  if (is(node, GGML_UNARY_OP_GELU)) {
    node.set_param(0, GGML_UNARY_OP_GELU_QUICK);
  }
}

void silu_cutoff(Node& node) {
  if (is(node, GGML_UNARY_OP_SILU)) {
    node.compute_then_map([](float x, float y) { return x < -3.0F ? 0.0F : y; });
  }
}

void sigmoid_saturation(Node& node) {
  if (is(node, GGML_UNARY_OP_SIGMOID)) {
    transform(node.copy_src(0), [](float x) { return std::clamp(x, -2.0F, 2.0F); });
  }
}

void tanh_nan(Node& node) {
  if (is(node, GGML_UNARY_OP_TANH)) {
    node.compute_then_map(
        [](float x, float y) { return std::abs(x) > 2.5F ? std::numeric_limits<float>::quiet_NaN() : y; });
  }
}

void exp_linear_mantissa(Node& node) {
  if (is(node, GGML_UNARY_OP_EXP)) {
    node.compute_then_map([](float x, float) {
      const float power = x * std::numbers::log2e_v<float>;
      return std::exp2(std::floor(power)) * (1.0F + power - std::floor(power));
    });
  }
}

void softplus_threshold(Node& node) {
  if (is(node, GGML_UNARY_OP_SOFTPLUS)) {
    node.compute_then_map([](float x, float y) { return x > 0.0F ? x : y; });
  }
}

}  // namespace

std::vector<Fault> activation_faults() {
  return {
      {"swiglu-swapped", GGML_OP_GLU, on("llama"), "the activation is applied to the wrong operand", swiglu_swapped},
      {"swiglu-limit", GGML_OP_GLU, on("gpt-oss"), "the clamp is ignored", swiglu_limit},
      {"swiglu-nan", GGML_OP_GLU, on("gpt-oss"), "the sigmoid is e / (1 + e) in float16, so large gates give NaN",
       swiglu_nan, Kind::non_finite},
      {"geglu-quick", GGML_OP_GLU, on("gemma2"), "GELU is replaced by its sigmoid approximation", geglu_quick},
      {"gelu-quick", GGML_OP_UNARY, on("gpt2"), "GELU is replaced by its sigmoid approximation", gelu_quick},
      {"silu-cutoff", GGML_OP_UNARY, on("mamba"), "SiLU is 0 below -3", silu_cutoff},
      {"sigmoid-saturation", GGML_OP_UNARY, on("rwkv7"), "the sigmoid's input is clamped to [-2, 2]",
       sigmoid_saturation},
      {"tanh-nan", GGML_OP_UNARY, on("rwkv6"), "tanh gives NaN beyond 2.5", tanh_nan, Kind::non_finite,
       FieldKind::driver_function},
      {"exp-linear-mantissa", GGML_OP_UNARY, on("rwkv6"), "exp interpolates linearly between powers of two",
       exp_linear_mantissa},
      {"softplus-threshold", GGML_OP_UNARY, on("qwen3next"), "softplus returns its input above 0, not above 20",
       softplus_threshold},
  };
}

}  // namespace opdiff::faulty
