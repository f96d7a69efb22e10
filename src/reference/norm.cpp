#include "reference/norm.h"

#include <algorithm>
#include <cmath>

#include "base/parallel.h"
#include "reference/budget.h"

namespace opdiff {
namespace {

// A division, a root and a product, at the 2.5, 3 and 0.5 ulp that Vulkan allows.
constexpr double scaling_error = 12 * float32_roundoff;

double sum_of_squares(std::span<const double> values) {
  double sum = 0;
  for (const double value : values) sum += value * value;
  return sum;
}

void divide(const Row& row, double divisor) {
  const double error = scaling_error + float32_sum_error(std::ssize(row.value)) / 2;
  const double factor = 1 / divisor;
  for (size_t i = 0; i < row.value.size(); ++i) {
    row.value[i] *= factor;
    row.slack[i] = error * std::abs(row.value[i]);
  }
}

void standardise(std::span<double> values, std::span<double> slack, double epsilon, double most_cancelled = INFINITY) {
  const auto count = static_cast<double>(values.size());
  const double mean_square = sum_of_squares(values) / count;
  double mean = 0;
  for (const double value : values) mean += value / count;
  for (double& value : values) value -= mean;
  const double variance = sum_of_squares(values) / count + epsilon;

  // GPU kernels take the variance as mean(x^2) - mean^2, so its error follows mean(x^2).
  const double sum_error = float32_sum_error(std::ssize(values));
  const double mean_error = sum_error * std::sqrt(mean_square / variance);
  const double in_two_passes = 1.5 * sum_error + mean_error * mean_error / 2;
  const double relative =
      scaling_error + std::min(1.5 * sum_error * mean_square / variance, std::max(in_two_passes, most_cancelled));
  const double factor = 1 / std::sqrt(variance);
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] *= factor;
    slack[i] = relative * std::abs(values[i]) + mean_error;
  }
}

}  // namespace

Work rms_norm(const Tensor& x, double epsilon) {
  return by_rows(x.shape, [=](const Row& row) {
    x.read(row.start(), row.value);
    divide(row, std::sqrt(sum_of_squares(row.value) / static_cast<double>(x.shape[0]) + epsilon));
  });
}

Work l2_norm(const Tensor& x, double epsilon) {
  return by_rows(x.shape, [=](const Row& row) {
    x.read(row.start(), row.value);
    divide(row, std::max(std::sqrt(sum_of_squares(row.value)), epsilon));
  });
}

Work layer_norm(const Tensor& x, double epsilon, double most_cancelled) {
  return by_rows(x.shape, [=](const Row& row) {
    x.read(row.start(), row.value);
    standardise(row.value, row.slack, epsilon, most_cancelled);
  });
}

Work group_norm(const Tensor& x, int64_t channels_per_group, double epsilon) {
  const int64_t groups = divide_up(x.shape[2], channels_per_group);
  return {groups * x.shape[3], [=](int64_t part, Sink& sink) {
            const int64_t channel = part % groups * channels_per_group;
            const int64_t first = flat_index(x.shape, {0, 0, channel, part / groups});
            std::vector<double> values(x.shape[0] * x.shape[1] * std::min(channels_per_group, x.shape[2] - channel));
            std::vector<double> slack(values.size());
            x.read_flat(first, values);
            standardise(values, slack, epsilon);
            sink.put({first, values, slack});
          }};
}

}  // namespace opdiff
