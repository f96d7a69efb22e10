#include "reference/sequence.h"

#include "reference/estimate.h"
#include "reference/stretches.h"

namespace opdiff {

Work constant(int64_t count, double value) {
  return by_stretches(count, [=](const Stretch& stretch) { std::ranges::fill(stretch.value, value); });
}

Work ramp(int64_t count, double start, double step) {
  return by_stretches(count, [=](const Stretch& stretch) {
    for (int64_t i = 0; i < std::ssize(stretch.value); ++i) {
      const auto index = static_cast<double>(stretch.first + i);
      const Estimate as_float32{index, index > 0x1p24 ? float32_ulp * index : 0};
      const Estimate result = estimate::sum({start}, estimate::product({step}, as_float32));
      stretch.value[i] = result.value;
      stretch.slack[i] = result.slack;
    }
  });
}

Work timestep_embedding(const Tensor& times, int64_t width, double longest_period, Arithmetic arithmetic) {
  const int64_t half = width / 2;
  std::vector<Estimate> frequencies(half);
  for (int64_t i = 0; i < half; ++i) {
    const Estimate scaled = estimate::product(estimate::log({longest_period}), {-static_cast<double>(i)});
    frequencies[i] = estimate::exp(estimate::quotient(scaled, {static_cast<double>(half)}));
  }
  return by_rows({width, times.size(), 1, 1}, [=](const Row& row) {
    const double time = times.at(position(times.shape, row.i1));
    for (int64_t i = 0; i < 2 * half; ++i) {
      const Estimate angle = estimate::product({time}, frequencies[i % half]);
      row.value[i] = i < half ? std::cos(angle.value) : std::sin(angle.value);
      row.slack[i] = estimate::sinusoid(row.value[i], angle, arithmetic).slack;
    }
  });
}

}  // namespace opdiff
