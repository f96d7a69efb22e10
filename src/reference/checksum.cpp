#include "reference/checksum.h"

#include <algorithm>
#include <cmath>
#include <random>

namespace opdiff {

Checksum::Checksum(const Operand& weights, uint64_t seed) : factors_(weights.rows()), combined_(weights.length_) {
  // Sizes vary as well as signs, so that two equal errors do not cancel.
  std::minstd_rand random(seed + 1);
  std::uniform_real_distribution<float> uniform(-1, 1);
  for (int64_t m = 0; m < weights.rows(); ++m) {
    const float draw = uniform(random);
    const double norm = weights.facts_[m].size.norm;
    factors_[m] = norm == 0 ? 0 : static_cast<float>((draw + std::copysign(1.0F, draw)) / norm);
  }
  combine_rows({weights.values_.get(), weights.rows(), weights.length_}, factors_.data(), combined_.data());
}

std::vector<bool> Checksum::clears(const Operand& activations, int64_t first, int64_t count, const double* results,
                                   int64_t row_stride, int64_t weight_stride) const {
  const int64_t length = activations.length_;
  std::vector<double> errors(count);
  rough_dot_rows({&activations.values_[first * length], count, length}, {combined_.data(), 1, length}, errors.data());
  for (const double factor : factors_) {
    if (factor == 0) {
      for (int64_t n = 0; n < count; ++n) errors[n] = results[n * row_stride] == 0 ? errors[n] : NAN;
    } else {
      for (int64_t n = 0; n < count; ++n) errors[n] -= factor * results[n * row_stride];
    }
    results += weight_stride;
  }
  std::vector<bool> is_cleared(count);
  for (int64_t n = 0; n < count; ++n) {
    const double tolerance = activations.facts_[first + n].error_per_weight_norm();
    is_cleared[n] = std::abs(errors[n]) <= tolerance && std::isfinite(tolerance);
  }
  return is_cleared;
}

void for_each_open_run(const std::vector<bool>& is_cleared, int64_t longest,
                       const std::function<void(int64_t, int64_t)>& compute) {
  for (int64_t first = 0, end = 0; first < std::ssize(is_cleared); first = std::max(end, first + 1)) {
    const int64_t limit = std::min(first + longest, std::ssize(is_cleared));
    for (end = first; end < limit && !is_cleared[end];) ++end;
    if (end > first) compute(first, end - first);
  }
}

}  // namespace opdiff
