#include "judge/metrics.h"

#include <algorithm>
#include <cmath>

#include "base/parallel.h"

namespace opdiff {
namespace {

struct Sums {
  double error = 0;
  double own = 0;
  double baseline = 0;
};

double log_sum_exp(std::span<const double> logits) {
  const double top = std::ranges::max(logits);
  double sum = 0;
  for (const double logit : logits) sum += std::exp(logit - top);
  return top + std::log(sum);
}

}  // namespace

Distance distance(const Tensor& tensor, const Tensor& baseline) {
  constexpr int64_t stretch = 8192;
  std::vector<Sums> stretches(divide_up(tensor.size(), stretch));
  parallel_for(std::ssize(stretches), [&](int64_t task, int) {
    const int64_t count = std::min(stretch, tensor.size() - task * stretch);
    std::array<double, stretch> a;
    std::array<double, stretch> b;
    tensor.read_flat(task * stretch, std::span(a).first(count));
    baseline.read_flat(task * stretch, std::span(b).first(count));
    Sums sums;
    for (int64_t i = 0; i < count; ++i) {
      if (std::isinf(a[i]) && a[i] == b[i]) continue;  // The same mask.
      sums = {sums.error + (a[i] - b[i]) * (a[i] - b[i]), sums.own + a[i] * a[i], sums.baseline + b[i] * b[i]};
    }
    stretches[task] = sums;
  });
  Sums all;
  for (const Sums& sums : stretches) all = {all.error + sums.error, all.own + sums.own, all.baseline + sums.baseline};
  if (all.error == 0) return {};
  if (!std::isfinite(all.error)) return {INFINITY, NAN};
  return {all.error / all.baseline, (all.own + all.baseline - all.error) / (2 * std::sqrt(all.own * all.baseline))};
}

double kl_divergence(std::span<const double> logits, std::span<const double> baseline) {
  const double own_total = log_sum_exp(logits);
  const double baseline_total = log_sum_exp(baseline);
  double sum = 0;
  for (size_t i = 0; i < logits.size(); ++i) {
    const double log_probability = baseline[i] - baseline_total;
    if (log_probability != -INFINITY) sum += std::exp(log_probability) * (log_probability - (logits[i] - own_total));
  }
  return sum < 0 ? 0 : sum;
}

}  // namespace opdiff
