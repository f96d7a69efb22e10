#include "reference/resampling.h"

#include <algorithm>
#include <cmath>

#include "reference/arithmetic.h"

namespace opdiff {
namespace {

double triangle(double distance) { return std::max(1 - std::abs(distance), 0.0); }

double cubic(double distance, double a) {
  const double d = std::abs(distance);
  if (d <= 1) return (d - 1) * ((a + 2) * d * d - d - 1);
  return d < 2 ? a * (d - 1) * (d - 2) * (d - 2) : 0;
}

}  // namespace

Filter blending_filter(const Blending& blending, double centre, double centre_error, int64_t inputs) {
  const auto [is_cubic, cubic_a, stretch, drops_outside] = blending;
  const double reach = (is_cubic ? 2 : 1) * stretch + centre_error;
  const std::array centres{centre - centre_error, centre + centre_error, centre};
  std::array<double, 3> totals{};
  Filter filter;
  for (auto i = static_cast<int64_t>(std::floor(centre - reach)) + 1; static_cast<double>(i) < centre + reach; ++i) {
    const int64_t source = std::clamp<int64_t>(i, 0, inputs - 1);
    if (drops_outside && source != i) continue;
    std::array<double, 3> weights;
    for (size_t n = 0; n < weights.size(); ++n) {
      const double distance = (static_cast<double>(i) - centres[n]) / stretch;
      totals[n] += weights[n] = is_cubic ? cubic(distance, cubic_a) : triangle(distance);
    }
    filter.taps.push_back({source, weights[2], {weights[0], weights[1]}});
  }
  for (Tap& tap : filter.taps) {
    tap.weight /= totals[2];
    for (size_t end = 0; end < 2; ++end) tap.shifts[end] = tap.shifts[end] / totals[end] - tap.weight;
  }
  // Expanded, a cubic weight is a sum of terms that total up to 36 and are each rounded three times. An antialiased one
  // meets two of Vulkan's reciprocals and a few roundings, and meets them again through the total.
  filter.weight_error = float32_roundoff * (is_cubic ? 108 : drops_outside || stretch > 1 ? 32 / totals[2] : 2);
  return filter;
}

}  // namespace opdiff
