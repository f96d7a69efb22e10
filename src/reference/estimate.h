// Single float32 steps with their error bounds, from which the elementwise kernels build their budgets.
// The bounds are Vulkan's, which are no tighter than those of CUDA's and Metal's fast maths.
#pragma once

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "reference/budget.h"

namespace opdiff {

// The exact value, and how far from it an honest float32 result may be.
struct Estimate {
  double value = 0;
  double slack = 0;
};

// The relative error of a sum or product. Vulkan lets them round in either direction.
constexpr double float32_ulp = 2 * float32_roundoff;
constexpr double division_error = 2.5 * float32_ulp;
// A denormal operand or intermediate may count as zero.
constexpr double flush_error = FLT_MIN;

inline bool is_denormal(double x) { return x != 0 && std::abs(x) < FLT_MIN; }

// Anything from one outcome to the other.
inline Estimate between(Estimate a, Estimate b) {
  const double low = std::min(a.value - a.slack, b.value - b.slack);
  const double high = std::max(a.value + a.slack, b.value + b.slack);
  return {(low + high) / 2, low == high ? 0 : (high - low) / 2};
}

namespace estimate {

inline Estimate sum(Estimate a, Estimate b) {
  const double value = a.value + b.value;
  return {value, a.slack + b.slack + float32_ulp * std::abs(value) + 2 * flush_error};
}

inline Estimate difference(Estimate a, Estimate b) { return sum(a, {-b.value, b.slack}); }

inline Estimate product(Estimate a, Estimate b) {
  const double value = a.value * b.value;
  const double inherited = (a.slack + flush_error) * std::abs(b.value) + (b.slack + flush_error) * std::abs(a.value);
  return {value, inherited + float32_ulp * std::abs(value)};
}

// GPUs multiply by the reciprocal, which is flushed for a huge divisor and infinite for a flushed one.
inline Estimate quotient(Estimate a, Estimate b) {
  const double value = a.value / b.value;
  const double divisor = std::abs(b.value);
  if (is_denormal(divisor)) return {value, INFINITY};
  const double inherited = (a.slack + flush_error + b.slack * std::abs(value)) / divisor;
  return {value, inherited + (divisor > 1 / FLT_MIN ? 1 : division_error) * std::abs(value)};
}

// The relative error of exp(x). The cap, far outside float32's range, keeps it finite for a mask's -Inf.
inline double exp_error(Estimate x) { return float32_exp_error(std::min(std::abs(x.value), 1000.0)) + x.slack; }

inline Estimate exp(Estimate x) {
  const double value = std::exp(x.value);
  return {value, value * exp_error(x) + flush_error};
}

// 3 ulp, but around 1 only the absolute error is bounded. A flushed argument gives -Inf.
inline Estimate log(Estimate x) {
  const double value = std::log(x.value);
  return {value, is_denormal(x.value) ? INFINITY : x.slack / x.value + 3 * float32_ulp * std::abs(value) + 0x1p-21};
}

// `value` is the sine or the cosine of `angle`. A GPU's unit first divides by 2 pi, which is two more roundings.
inline Estimate sinusoid(double value, Estimate angle, Arithmetic arithmetic) {
  const bool is_fast = arithmetic == Arithmetic::fast_sine;
  return {value, angle.slack + (is_fast ? fast_sine_error + 2 * float32_ulp * std::abs(angle.value)
                                        : 4 * float32_ulp * std::abs(value))};
}

}  // namespace estimate
}  // namespace opdiff
