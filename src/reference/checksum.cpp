#include "reference/checksum.h"

#include <cmath>
#include <random>

namespace opdiff {

Checksum::Checksum(const Operand& weights, const Operand& activations, int64_t first, int64_t count, uint64_t seed)
    : activations_(activations), first_(first), factors_(weights.rows()), expected_(count), results_(weights.rows()) {
  // Sizes vary as well as signs, so that two equal errors do not cancel.
  std::minstd_rand random(seed + 1);
  std::uniform_real_distribution<float> uniform(-1, 1);
  for (int64_t m = 0; m < weights.rows(); ++m) {
    const float draw = uniform(random);
    const double norm = weights.facts_[m].size.norm;
    factors_[m] = norm == 0 ? 0 : static_cast<float>((draw + std::copysign(1.0F, draw)) / norm);
  }
  const int64_t length = weights.length_;
  std::vector<float> combined(length);
  combine_rows({weights.values_.get(), weights.rows(), length}, factors_.data(), combined.data());
  rough_dot_rows({&activations.values_[first * length], count, length}, {combined.data(), 1, length}, expected_.data());
}

bool Checksum::clears(int64_t row, const Tensor& output, int64_t at) {
  output.read_flat(at, results_);
  double sum = 0;
  for (size_t m = 0; m < results_.size(); ++m) {
    if (factors_[m] == 0 && results_[m] != 0) return false;
    sum += factors_[m] * results_[m];
  }
  const double tolerance = activations_.facts_[row].error_per_weight_norm();
  return std::abs(sum - expected_[row - first_]) <= tolerance && std::isfinite(tolerance);
}

}  // namespace opdiff
