#include "faulty_backend/half_product.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <vector>

#include "faulty_backend/elements.h"

namespace opdiff::faulty {

// Adding and removing a large enough number makes float32 round at float16's last place, ties to even.
// This is several times faster than a round trip through ggml's conversions.
float round_to_half(float value) {
  constexpr std::uint32_t exponent_mask = 0x7f800000;
  constexpr float smallest_normal = 0x1p-14F;
  constexpr float overflow_threshold = 65520.0F;
  const auto binade = std::bit_cast<float>(std::bit_cast<std::uint32_t>(value) & exponent_mask);
  const float shift = std::max(binade, smallest_normal) * 0x1.8p13F;
  return std::abs(value) < overflow_threshold ? (value + shift) - shift
                                              : value * std::numeric_limits<float>::infinity();
}

namespace {

std::vector<float> rounded_row(const ggml_tensor& tensor, const Index& row) {
  std::vector<float> values = read_row(tensor, row);
  std::ranges::transform(values, values.begin(), round_to_half);
  return values;
}

void multiply_matrices(const ggml_tensor& weights, const ggml_tensor& activations, const ggml_tensor& out,
                       std::int64_t i2, std::int64_t i3) {
  std::vector<std::vector<float>> tokens;
  tokens.reserve(static_cast<std::size_t>(out.ne[1]));
  for (std::int64_t token = 0; token < out.ne[1]; ++token) {
    tokens.push_back(rounded_row(activations, {0, token, i2, i3}));
  }
  for (std::int64_t row = 0; row < out.ne[0]; ++row) {
    const auto terms = rounded_row(weights, {0, row, i2 * weights.ne[2] / out.ne[2], i3 * weights.ne[3] / out.ne[3]});
    std::vector<float> sums(tokens.size());
    for (std::size_t k = 0; k < terms.size(); ++k) {
      for (std::size_t token = 0; token < sums.size(); ++token) {
        sums[token] = round_to_half(sums[token] + (terms[k] * tokens[token][k]));
      }
    }
    for (std::int64_t token = 0; const float sum : sums) {
      set(out, {row, token++, i2, i3}, sum);
    }
  }
}

}  // namespace

void multiply_in_float16(const ggml_tensor& weights, const ggml_tensor& activations, const ggml_tensor& out) {
  for (std::int64_t i3 = 0; i3 < out.ne[3]; ++i3) {
    for (std::int64_t i2 = 0; i2 < out.ne[2]; ++i2) {
      multiply_matrices(weights, activations, out, i2, i3);
    }
  }
}

}  // namespace opdiff::faulty
