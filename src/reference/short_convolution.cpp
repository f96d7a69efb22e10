#include "reference/short_convolution.h"

#include <cmath>
#include <limits>

#include "reference/budget.h"
#include "reference/shapes.h"

namespace opdiff {

Work short_convolution(const Tensor& x, const Tensor& taps, const Dims& result) {
  const int64_t count = taps.shape[0];
  const int64_t channels = x.shape[1];
  require_fit(count > 0 && x.shape[3] == 1 && taps.shape == Dims{count, channels, 1, 1} &&
              result == Dims{channels, x.shape[0] - count + 1, x.shape[2], 1});
  const Tensor by_time = x.permuted({1, 0, 2, 3});
  std::vector<std::vector<double>> weights(count);
  for (int64_t tap = 0; tap < count; ++tap) weights[tap] = taps.permuted({1, 0, 2, 3}).row(tap);
  const double error = float32_sum_error(count);
  const auto fill = [=](const Row& row) {
    for (int64_t tap = 0; tap < count; ++tap) {
      const std::vector<double> input = by_time.row(row.i1 + tap, row.i2);
      for (int64_t channel = 0; channel < channels; ++channel) {
        const double term = weights[tap][channel] * input[channel];
        row.value[channel] += term;
        row.slack[channel] += error * std::abs(term) + std::numeric_limits<float>::min();  // It may be flushed.
      }
    }
  };
  return by_rows(result, fill, count);
}

}  // namespace opdiff
