#pragma once

#include <span>
#include <string_view>

namespace opdiff {

// A way of computing an op that a backend may honestly use, from the tightest to the loosest.
enum class Arithmetic {
  exact,
  float32,
  float16_table,
  fast_sine,
  float16_operands,
  bfloat16_operands,
  q8_blocks_of_32,
  q8_blocks_of_256,
  float16_products,
  q8_float16_products,
  float16_sums,
  bfloat16_result,
  q8_exact_sums,
  approximation,
  half_steps,
  int8_activations,
  random_draws,
  ill_conditioned,
  like_cpu,
};

// The coarse rounding of activations that the reference imitates.
enum class Imitates { nothing, bfloat16, q8_blocks_of_32, q8_blocks_of_256 };

struct ArithmeticTraits {
  Arithmetic id;
  std::string_view name;
  Imitates imitates;
  bool statistical;  // Its rounding cannot be imitated, so its budget is a standard deviation.
  std::string_view meaning;
};

std::span<const ArithmeticTraits> all_arithmetic();
const ArithmeticTraits& traits(Arithmetic arithmetic);

// The largest relative error of one rounding.
constexpr double float32_roundoff = 0x1p-24;
constexpr double float16_roundoff = 0x1p-11;

// Vulkan bounds the absolute error of sin and cos by this, on [-pi, pi].
constexpr double fast_sine_error = 0x1p-11;

}  // namespace opdiff
