// Formulas that are right for values near 1, and leave the range of their type on real activations.
#include <cmath>
#include <numbers>
#include <vector>

#include "faulty_backend/fault.h"
#include "faulty_backend/half_product.h"
#include "faulty_backend/node.h"

namespace opdiff::faulty {
namespace {

float flush_to_half(float value) { return std::abs(value) < 0x1p-14F ? 0.0F : round_to_half(value); }

void half_sums(Node& node) {
  if (node.param<ggml_prec>(0) != GGML_PREC_F32) {
    node.compute();
    multiply_in_float16(node.src(0), node.src(1), node.out());
  }
}

void flushed_activations(Node& node) { transform(node.copy_src(1), flush_to_half); }

// Only the range of the terms is float16's: those that fit are summed unrounded.
void normalise_by(Node& node, float (*mean_square_term)(float value, float count)) {
  const ggml_tensor input = node.copy_src(0);
  node.compute();
  for_each_row(input, [&](Index row) {
    std::vector<float> values = read_row(input, row);
    double mean_square = 0;
    for (const float value : values) {
      mean_square += mean_square_term(value, static_cast<float>(values.size()));
    }
    for (float& value : values) {
      value = static_cast<float>(value / std::sqrt(mean_square + node.param<float>(0)));
    }
    write_row(node.out(), row, values);
  });
}

void squares_overflow(Node& node) {
  normalise_by(node, [](float value, float count) {
    const float square = value * value;
    return (std::isinf(round_to_half(square)) ? INFINITY : square) / count;
  });
}

void squares_underflow(Node& node) {
  normalise_by(node, [](float value, float count) {
    const float term = value * value / count;
    return flush_to_half(term) == 0.0F ? 0.0F : term;
  });
}

// tanh(u) = (exp(2u) - 1) / (exp(2u) + 1) is Inf / Inf from u = 44.4 on.
void geglu_tanh(Node& node) {
  if (node.param<ggml_glu_op>(0) == GGML_GLU_OP_GEGLU && node.has_src(1)) {
    node.compute_then_map([](float x, float y) {
      const float u = std::sqrt(2.0F / std::numbers::pi_v<float>) * x * (1.0F + (0.044715F * x * x));
      return std::isinf(std::exp(2.0F * u)) ? NAN : y;
    });
  }
}

void softmax_without_maximum(Node& node) {
  const auto scale = node.param<float>(0);
  node.compute_then_map(
      [scale](float score, float p) { return p > 0.0F && std::isinf(std::exp(score * scale)) ? NAN : p; });
}

}  // namespace

std::vector<Fault> range_faults() {
  return {
      {"half-sums-overflow", GGML_OP_MUL_MAT, on("llama-large"), "float16 sums pass 65504", half_sums, Kind::non_finite,
       FieldKind::float16_range},
      {"half-squares-overflow", GGML_OP_RMS_NORM, on("llama-large"),
       "float16 squares pass 65504, so the row becomes zeros", squares_overflow, Kind::wrong_value,
       FieldKind::float16_range},
      {"half-squares-underflow", GGML_OP_RMS_NORM, on("llama"), "float16 terms of the mean square flush to zero",
       squares_underflow, Kind::wrong_value, FieldKind::float16_range},
      {"half-activations-underflow", GGML_OP_MUL_MAT, on("llama-small", "f32"),
       "activations flush to zero on their way to float16", flushed_activations, Kind::wrong_value,
       FieldKind::float16_range},
      {"geglu-tanh-nan", GGML_OP_GLU, on("gemma2-large"),
       "the driver's tanh is a ratio of exponentials, so gates beyond 10 give NaN", geglu_tanh, Kind::non_finite,
       FieldKind::driver_function},
      {"softmax-exp-nan", GGML_OP_SOFT_MAX, without_flash_attention("llama-large"),
       "the maximum is not subtracted, so scores beyond 88 give NaN", softmax_without_maximum, Kind::non_finite,
       FieldKind::driver_function},
  };
}

}  // namespace opdiff::faulty
