#include "judge/tally.h"

#include <bit>
#include <cmath>

#include "base/parallel.h"

namespace opdiff {
namespace {

class alignas(64) TallySink final : public Sink {
 public:
  TallySink(const Op& op, Depth depth) : op_(&op), depth_(depth) {}

  const Tensor* output_to_screen() const override { return depth_ == Depth::screened ? &op_->output : nullptr; }

  void vouch(int64_t count) override {
    tally.seen += count;
    tally.telling += count;
  }

  void put(const Expected& expected) override {
    comparison_.compare(op_->output, expected);
    tally.seen += std::ssize(expected.value);
    tally.nonzero += comparison_.nonzero;
    tally.telling += comparison_.telling;
    if (!expected.noise.empty()) noise_tests.add(op_->output.shape, expected, comparison_);
    if (comparison_.all_within) return;

    before_.resize(expected.value.size());
    if (op_->output_before) op_->output_before.read_flat(expected.first, before_);
    for (size_t i = 0; i < expected.value.size(); ++i) {
      if (!expected.slack.empty() && expected.slack[i] == any_value) continue;
      const double actual = comparison_.actual[i];
      const bool is_stale =
          op_->output_before && std::bit_cast<uint64_t>(actual) == std::bit_cast<uint64_t>(before_[i]);
      classify({expected.first + static_cast<int64_t>(i), actual, expected.value[i], comparison_.tolerance[i]},
               is_stale);
    }
  }

  Tally tally;
  NoiseTests noise_tests;

 private:
  void classify(const Element& element, bool is_stale) {
    const auto [flat, actual, expected, tolerance] = element;
    const Tensor& output = op_->output;
    const bool overflows = std::isinf(expected) || std::abs(expected) + tolerance > output.type->largest;
    if (actual == -INFINITY && overflows && expected < 0) return;  // Masks and log(0) make it on purpose.
    if (!std::isfinite(actual) && overflows && expected != -INFINITY) {
      tally.unrepresentable.add(output, element, is_stale);
    } else if (std::isinf(expected)) {
      tally.misfits.add(output, {flat, actual, expected, 0}, is_stale);
    } else if (std::isnan(expected) || !std::isfinite(tolerance)) {
      ++tally.undefined;
      if (std::isnan(expected) && !std::isfinite(actual)) tally.unrepresentable.add(output, element, is_stale);
    } else {
      const bool is_flushed_denormal = actual == 0 && std::abs(expected) < tolerance + output.type->smallest_normal;
      if (!(std::abs(actual - expected) <= tolerance) && !is_flushed_denormal)
        tally.misfits.add(output, element, is_stale);
    }
  }

  const Op* op_;
  Depth depth_;
  Comparison comparison_;
  std::vector<double> before_;
};

}  // namespace

void Tally::merge(const Tally& other) {
  seen += other.seen;
  nonzero += other.nonzero;
  telling += other.telling;
  undefined += other.undefined;
  misfits.merge(other.misfits);
  unrepresentable.merge(other.unrepresentable);
}

Tally tally(const Op& op, const Work& work, Parts parts, Depth depth) {
  std::vector<TallySink> sinks(worker_count(), TallySink(op, depth));
  parallel_for(parts.end - parts.begin, [&](int64_t task, int worker) { work.run(parts.begin + task, sinks[worker]); });
  Tally total;
  NoiseTests noise_tests;
  for (const TallySink& sink : sinks) {
    total.merge(sink.tally);
    noise_tests.merge(sink.noise_tests);
  }
  total.excess = noise_tests.find_excess(work.gain_allowance);
  return total;
}

}  // namespace opdiff
