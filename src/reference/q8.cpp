#include "reference/q8.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "reference/arithmetic.h"
#include "reference/dense.h"
#include "tensor/half.h"

namespace opdiff {
namespace {

// Backends get the scale and its inverse by different float32 divisions, each good to 2.5 ulp.
constexpr float scale_doubt = 12 * float32_roundoff;

// Adding and removing this leaves the nearest integer, and vectorises on any processor.
constexpr float integer_rounder = 0x1.8p23F;

}  // namespace

std::vector<Tie> round_to_q8(std::span<float> values, int64_t block, const Type& precision, bool is_ggml) {
  const bool has_half_scale = is_ggml && block == 32;
  // A value, the inverse scale and their product are each rounded.
  const float code_doubt = std::max(scale_doubt, static_cast<float>(3 * precision.roundoff));
  std::vector<Tie> ties;
  for (int64_t first = 0; first < std::ssize(values); first += block) {
    const std::span<float> part = values.subspan(first, block);
    const float scale = static_cast<float>(magnitude(part).largest) / 127;
    if (!std::isnormal(scale)) continue;
    std::array stored{scale, scale * (1 - scale_doubt), scale * (1 + scale_doubt)};
    if (has_half_scale) round_to_half(types::f16, stored);
    const float scale_step = has_half_scale ? stored[2] - stored[1] : 0;

    const float inverse = 1 / scale;
    for (int64_t i = 0; i < block; ++i) {
      const float scaled = part[i] * inverse;
      const float code = scaled + integer_rounder - integer_rounder;
      part[i] = code * stored[0];
      const bool is_tie = std::abs(scaled - code) >= 0.5F - std::abs(scaled) * code_doubt;
      if (is_tie || scale_step > 0) ties.push_back({first + i, (is_tie ? stored[2] : 0) + std::abs(code) * scale_step});
    }
  }
  return ties;
}

}  // namespace opdiff
