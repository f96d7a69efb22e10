#pragma once

#include <cstdint>
#include <vector>

#include "reference/work.h"

namespace opdiff {

// Random error is allowed this many standard deviations. Honest noise passes them once in 4e11 elements.
constexpr double noise_sigmas = 7;

// Sets a run of expected elements beside what the op wrote. Reusing one keeps its buffers.
struct Comparison {
  std::vector<double> actual;
  std::vector<double> tolerance;  // Slack, noise and the final rounding to the output type.
  bool all_within = true;
  int64_t nonzero = 0;  // Expected values that are not 0.
  int64_t telling = 0;  // Expected values for which 0 would be wrong.

  void compare(const Tensor& output, const Expected& expected);

 private:
  void allow_for_quantisation(const Type& type, std::span<const double> values);
};

}  // namespace opdiff
