#include "reference/pooling.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "reference/budget.h"
#include "reference/shapes.h"

namespace opdiff {
namespace {

WindowResult maximum(const float* plane, std::span<const int64_t> sources) {
  constexpr float lowest = std::numeric_limits<float>::lowest();
  float largest = -INFINITY;
  for (const int64_t source : sources) {
    if (source == Window::outside) continue;
    if (std::isnan(plane[source])) return {plane[source]};
    largest = std::max(largest, plane[source]);
  }
  // With nothing to find, a backend returns what it started from: the lowest float or -Inf.
  return {largest, largest <= lowest ? any_value : 0};
}

WindowResult mean(const float* plane, std::span<const int64_t> sources, bool counts_padding) {
  constexpr double scaling_error = 6 * float32_roundoff;  // A reciprocal at Vulkan's 2.5 ulp, and a product.
  double sum = 0;
  double magnitude = 0;
  int64_t inside = 0;
  for (const int64_t source : sources) {
    if (source == Window::outside) continue;
    sum += plane[source];
    magnitude += std::abs(plane[source]);
    ++inside;
  }
  if (inside == 0) return {};
  const auto count = static_cast<double>(counts_padding ? std::ssize(sources) : inside);
  const double flushed = static_cast<double>(inside) * std::numeric_limits<float>::min();
  return {sum / count, (float32_sum_error(inside) + scaling_error) * magnitude / count + flushed};
}

}  // namespace

Work pool(const Tensor& x, const Window& window, Pooling pooling, int64_t result_size) {
  const Planes input(x, window.inputs());
  require_fit(result_size == window.positions() * input.count());
  return by_windows(window, input.count(), [=](int64_t plane, std::span<const int64_t> sources) {
    if (pooling == Pooling::maximum) return maximum(input[plane], sources);
    return mean(input[plane], sources, pooling == Pooling::mean_with_padding);
  });
}

}  // namespace opdiff
