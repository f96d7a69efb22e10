#include "judge/comparison.h"

#include <algorithm>
#include <cmath>

#include "base/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "judge/comparison.cpp"
#include <hwy/foreach_target.h>  // Must precede highway.h.

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace opdiff::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

void screen(const Type& type, const Expected& expected, std::span<const double> slack, Comparison& result) {
  const hn::ScalableTag<double> d;
  const auto exponent_bits = hn::Inf(d);
  const size_t count = expected.value.size();
  for (size_t i = 0; i < count; i += hn::Lanes(d)) {
    const size_t rest = count - i;
    const auto value = hn::LoadN(d, &expected.value[i], rest);
    const auto actual = hn::LoadN(d, &result.actual[i], rest);
    auto tolerance = slack.empty() ? hn::Zero(d) : hn::LoadN(d, &slack[i], rest);
    if (!expected.noise.empty()) {
      tolerance = hn::MulAdd(hn::LoadN(d, &expected.noise[i], rest), hn::Set(d, noise_sigmas), tolerance);
    }
    const auto binade = hn::And(hn::Add(hn::Abs(value), tolerance), exponent_bits);
    tolerance = hn::MulAdd(hn::Max(binade, hn::Set(d, type.smallest_normal)), hn::Set(d, type.roundoff), tolerance);
    hn::StoreN(tolerance, d, &result.tolerance[i], rest);

    const auto near = hn::And(hn::Le(hn::AbsDiff(actual, value), tolerance), hn::IsFinite(tolerance));
    const auto masked = hn::And(hn::Eq(actual, value), hn::Eq(value, hn::Neg(hn::Inf(d))));
    result.all_within &= hn::AllTrue(d, hn::Or(near, masked));
    result.nonzero += hn::CountTrue(d, hn::Ne(value, hn::Zero(d)));
    result.telling += hn::CountTrue(d, hn::Gt(hn::Abs(value), tolerance));
  }
}

}  // namespace opdiff::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opdiff {

HWY_EXPORT(screen);

void Comparison::compare(const Tensor& output, const Expected& expected) {
  if (expected.first < 0 || expected.first + std::ssize(expected.value) > output.size()) {
    throw NoReference("its output's shape does not follow from its inputs");
  }
  actual.resize(expected.value.size());
  tolerance.resize(expected.value.size());
  output.read_flat(expected.first, actual);
  all_within = true;
  nonzero = telling = 0;
  std::span<const double> slack = expected.slack;
  if (output.type->is_quantised()) {
    allow_for_quantisation(*output.type, expected.value);
    for (size_t i = 0; i < slack.size(); ++i) tolerance[i] += slack[i];
    slack = tolerance;
  }
  HWY_DYNAMIC_DISPATCH(screen)(*output.type, expected, slack, *this);
}

// Encoders may choose different codes, so a block is right if it is about as near as ggml's own encoding.
void Comparison::allow_for_quantisation(const Type& type, std::span<const double> values) {
  if (type.quantise == nullptr) throw NoReference("ggml has no plain encoder for its output type");
  const auto count = std::ssize(values);
  std::vector<float> round_trip(values.begin(), values.end());
  std::vector<std::byte> blocks(count / type.block * type.block_bytes);
  type.quantise(round_trip.data(), blocks.data(), count);
  type.dequantise(blocks.data(), round_trip.data(), count);

  // Large blocks get their scales from a search, which ends elsewhere after the smallest change in rounding.
  const double search_margin = type.block > 32 ? 2 : 1;
  for (int64_t first = 0; first < count; first += type.block) {
    double worst = 0;
    double largest = 0;
    for (int64_t i = first; i < first + type.block; ++i) {
      worst = std::max(worst, std::abs(round_trip[i] - values[i]));
      largest = std::max(largest, std::abs(values[i]));
    }
    // A code at a tie may go either way, and the float16 scale then moves the result by up to 4 of its roundoffs.
    std::fill_n(&tolerance[first], type.block, search_margin * worst + 4 * types::f16.roundoff * largest);
  }
}

}  // namespace opdiff
#endif
