#include "reference/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "reference/ggml/rules.h"
#include "reference/shapes.h"

namespace opdiff {
namespace {

enum class Mode : int32_t { adjacent = 0, neox = 2, sections = 8, vision = 24, interleaved_sections = 40 };

// The pairs that share out a token's four positions come in a repeating cycle of four sections.
struct Sections {
  std::array<int32_t, 4> sizes;

  int64_t cycle() const { return int64_t{sizes[0]} + sizes[1] + sizes[2] + sizes[3]; }

  // The axis of a pair, and the pair's place in its section.
  std::pair<int64_t, int64_t> locate(int64_t pair) const {
    int64_t place = pair % cycle();
    int64_t axis = 0;
    while (axis < 3 && place >= sizes[axis]) place -= sizes[axis++];
    return {axis, place};
  }

  int64_t interleaved_axis(int64_t pair) const {
    const int64_t place = pair % cycle();
    return place / 3 < sizes[place % 3] ? place % 3 : 3;
  }
};

// YaRN leaves fast pairs unscaled and scales slow ones fully, with a ramp between. This is 1 for the fast ones.
double unscaled_share(const Op& op, int64_t pair) {
  // In float32 like ggml, since the ends are rounded to whole pairs.
  const auto pair_that_turns = [&](float turns) {
    const float wavelength = static_cast<float>(op.params[4]) / (turns * 2 * std::numbers::pi_v<float>);
    return static_cast<float>(op.params[1]) * std::log(wavelength) / (2 * std::log(op.real_param(5)));
  };
  const double low = std::max(0.0F, std::floor(pair_that_turns(op.real_param(9))));
  const double high = std::min(static_cast<float>(op.params[1] - 1), std::ceil(pair_that_turns(op.real_param(10))));
  return 1 - std::clamp((static_cast<double>(pair) - low) / std::max(0.001, high - low), 0.0, 1.0);
}

Work plan_rope(const Op& op, Arithmetic arithmetic) {
  using enum Mode;
  const Tensor& x = op.inputs[0];
  const Tensor& frequency_divisors = op.inputs[2];
  const int64_t rotated = op.params[1];
  const auto mode = static_cast<Mode>(op.params[2]);
  const double base = op.real_param(5);
  const double position_scale = op.real_param(6);
  const double yarn_strength = op.real_param(7);
  const Sections layout{{op.params[11], op.params[12], op.params[13], op.params[14]}};
  const bool has_sections = mode == sections || mode == vision || mode == interleaved_sections;
  if (has_sections ? layout.cycle() <= 0 : mode != adjacent && mode != neox) throw NoReference("its mode is unknown");

  const int64_t count = mode == vision ? rotated : rotated / 2;
  require_fit(count >= 0 && 2 * count <= x.shape[0] && op.inputs[1].size() >= x.shape[2] * (has_sections ? 4 : 1) &&
              (!frequency_divisors || frequency_divisors.size() >= count));
  std::vector<RotaryPair> pairs(count);
  for (int64_t i = 0; i < count; ++i) {
    RotaryPair& pair = pairs[i];
    pair = mode == adjacent ? RotaryPair{2 * i, 2 * i + 1} : RotaryPair{i, i + count};
    pair.exponent = mode == vision ? layout.locate(i).second : i;
    if (has_sections) pair.axis = mode == interleaved_sections ? layout.interleaved_axis(i) : layout.locate(i).first;

    const double unscaled = yarn_strength == 0 ? 0 : yarn_strength * unscaled_share(op, i);
    pair.frequency = std::pow(base, -2.0 * static_cast<double>(pair.exponent) / static_cast<double>(rotated)) *
                     std::lerp(position_scale, 1.0, unscaled);
    if (frequency_divisors) pair.frequency /= frequency_divisors.at({i, 0, 0, 0});
  }
  const double magnitude = op.real_param(8) * (yarn_strength == 0 ? 1 : 1 - 0.1 * std::log(position_scale));
  return rope(x, op.inputs[1], std::move(pairs), magnitude, arithmetic);
}

}  // namespace

Rules ggml_rope_rules() { return {{"ROPE", "", {Arithmetic::float32, Arithmetic::fast_sine}, plan_rope}}; }

}  // namespace opdiff
