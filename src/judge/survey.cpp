#include "judge/survey.h"

#include <algorithm>
#include <cmath>

#include "base/parallel.h"

namespace opdiff {
namespace {

constexpr int64_t sampled_parts = 16;

struct Sample {
  double actual, expected, tolerance, noise;
};

class SampleSink final : public Sink {
 public:
  explicit SampleSink(const Tensor& output) : output_(&output) {}

  void put(const Expected& expected) override {
    comparison_.compare(*output_, expected);
    for (size_t i = 0; i < expected.value.size(); ++i) {
      const Sample sample{comparison_.actual[i], expected.value[i], comparison_.tolerance[i],
                          expected.noise.empty() ? 0 : expected.noise[i]};
      const bool is_number = std::isfinite(sample.actual + sample.expected + sample.tolerance);
      if (is_number && (sample.actual != 0 || sample.expected != 0)) samples.push_back(sample);
    }
  }

  std::vector<Sample> samples;

 private:
  const Tensor* output_;
  Comparison comparison_;
};

double quantile(std::vector<double>& values, double share) {
  if (values.empty()) return 0;
  const auto at = values.begin() + static_cast<int64_t>(share * static_cast<double>(values.size()));
  std::ranges::nth_element(values, at);
  return *at;
}

// The median ratio, where it is known far better than the tolerance. Otherwise 1.
double constant_gain(const std::vector<Sample>& samples) {
  std::vector<double> ratios;
  for (const Sample& sample : samples) {
    if (std::abs(sample.expected) > sample.tolerance) ratios.push_back(sample.actual / sample.expected);
  }
  const double gain = quantile(ratios, 0.5);
  const double spread = quantile(ratios, 0.75) - quantile(ratios, 0.25);
  return gain != 0 && std::abs(gain - 1) > spread ? gain : 1;
}

}  // namespace

bool Survey::rules_out(const Survey& looser) const {
  // tf32, and float16 that flushes denormals, match the imitation except where a tiny operand or a tie comes in.
  if (arithmetic == Arithmetic::float16_operands && looser.arithmetic == Arithmetic::float16_products) return false;
  constexpr int64_t fewest_for_statistics = 32;
  // A tiny output needs stronger evidence: most elements nearer than noise brings one in a thousand.
  if (count < fewest_for_statistics)
    return count >= 3 && well_within >= count - 1 && median_error * 1000 < looser.median_noise;
  // Rounding noise reaches every element, so a kernel that is all but exact on nine in ten does not have it.
  if (well_within * 10 >= count * 9 && high_error * 50 < looser.median_noise) return true;
  // Imitating a rounding that the kernel does not do can only take us further from its result. The median alone
  // cannot tell where half of the elements are exact in any arithmetic, as in attention over two tokens.
  const double sampling_margin = 1.25 + 6 / std::sqrt(static_cast<double>(count));
  const bool is_median_typical = median_error * 10 > high_error;
  return traits(arithmetic).imitates != traits(looser.arithmetic).imitates &&
         looser.median_error > sampling_margin * median_error &&
         (is_median_typical || looser.high_error > sampling_margin * high_error);
}

Survey survey(const Op& op, Arithmetic arithmetic, const Work& work, Parts parts) {
  const int64_t available = parts.end - parts.begin;
  const int64_t taken = std::min(available, sampled_parts);
  std::vector<SampleSink> sinks(worker_count(), SampleSink(op.output));
  parallel_for(taken, [&](int64_t task, int worker) {
    // A different place in each stretch, so that the sample does not fall in step with heads or tiles.
    const int64_t stretch = available / taken;
    work.run(parts.begin + task * available / taken + task * 7 % stretch, sinks[worker]);
  });
  std::vector<Sample> samples;
  for (const SampleSink& sink : sinks) samples.append_range(sink.samples);

  Survey result{.arithmetic = arithmetic, .count = std::ssize(samples)};
  const double gain = constant_gain(samples);
  std::vector<double> errors;
  std::vector<double> noises;
  for (const auto& [actual, expected, tolerance, noise] : samples) {
    result.may_fit &= std::abs(actual - expected) <= tolerance + op.output.type->smallest_normal;
    const double error = std::abs(actual / gain - expected);
    result.outside += error > tolerance;
    result.well_within += error * 8 <= tolerance;
    errors.push_back(error);
    noises.push_back(noise);
  }
  result.median_noise = quantile(noises, 0.5);
  result.median_error = quantile(errors, 0.5);
  result.high_error = quantile(errors, 0.9);
  return result;
}

}  // namespace opdiff
