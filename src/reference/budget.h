// Error bounds that several kernels share.
#pragma once

#include <cmath>
#include <cstdint>

#include "reference/arithmetic.h"

namespace opdiff {

// The error of a float32 sum of `count` terms in any order, as a share of the sum of their magnitudes.
// Each addition errs by up to one roundoff of a partial sum. The errors are mostly independent and grow as the root
// of their number, but repeated terms round the same way each time, which gives the linear part.
inline double float32_sum_error(int64_t count) {
  const auto n = static_cast<double>(count);
  return float32_roundoff * (4 + 2 * std::sqrt(n) + n / 8);
}

// The relative error of a float32 exp(x). Vulkan allows 3 + 2|x| ulp, and an ulp is up to two roundoffs.
inline double float32_exp_error(double x) { return 2 * float32_roundoff * (3 + 2 * std::abs(x)); }

}  // namespace opdiff
