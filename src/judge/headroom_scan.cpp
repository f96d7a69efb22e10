#include "judge/headroom_scan.h"

#include <algorithm>
#include <cmath>

#include "base/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "judge/headroom_scan.cpp"
#include <hwy/foreach_target.h>  // Must precede highway.h.

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace opdiff::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

Extent measure_extent(std::span<const float> values) {
  constexpr float mask_value = -1e9F;
  const hn::ScalableTag<float> d;
  auto largest = hn::Zero(d);
  auto squares = hn::Zero(d);
  auto subnormal_squares = hn::Zero(d);
  auto all_count = hn::Eq(largest, largest);
  const auto take = [&](auto value) HWY_ATTR {
    const auto counts = hn::And(hn::Gt(value, hn::Set(d, mask_value)), hn::Lt(value, hn::Inf(d)));
    const auto size = hn::IfThenElseZero(counts, hn::Abs(value));
    const auto square = hn::Mul(size, size);
    all_count = hn::And(all_count, counts);
    largest = hn::Max(largest, size);
    squares = hn::Add(squares, square);
    subnormal_squares =
        hn::Add(subnormal_squares, hn::IfThenElseZero(hn::Lt(size, hn::Set(d, float16_smallest_normal)), square));
  };
  size_t i = 0;
  for (; i + hn::Lanes(d) <= values.size(); i += hn::Lanes(d)) take(hn::LoadU(d, values.data() + i));
  take(hn::LoadN(d, values.data() + i, values.size() - i));
  return {hn::ReduceMax(d, largest), std::sqrt(hn::ReduceSum(d, squares)),
          std::sqrt(hn::ReduceSum(d, subnormal_squares)), hn::AllTrue(d, all_count)};
}

void flush_small(std::span<float> values) {
  const hn::ScalableTag<float> d;
  const auto flushed = [&](auto value) HWY_ATTR {
    return hn::IfThenZeroElse(hn::Lt(hn::Abs(value), hn::Set(d, float16_smallest_normal)), value);
  };
  float* at = values.data();
  size_t rest = values.size();
  for (; rest >= hn::Lanes(d); rest -= hn::Lanes(d), at += hn::Lanes(d)) hn::StoreU(flushed(hn::LoadU(d, at)), d, at);
  hn::StoreN(flushed(hn::LoadN(d, at, rest)), d, at, rest);
}

// Lanes hold different sums, so each sum keeps its order. Four rows of weights hide the latency of the additions.
float run_sums(std::span<const float> weights, std::span<const float> columns) {
  static_assert(running_rows == 4);
  const hn::CappedTag<float, running_columns> d;
  const size_t length = weights.size() / running_rows;
  auto largest = hn::Zero(d);
  for (size_t first = 0; first < running_columns; first += hn::Lanes(d)) {
    auto a = hn::Zero(d), b = a, c = a, e = a;
    for (size_t k = 0; k < length; ++k) {
      const auto x = hn::LoadU(d, &columns[k * running_columns + first]);
      a = hn::MulAdd(hn::Set(d, weights[k]), x, a);
      b = hn::MulAdd(hn::Set(d, weights[length + k]), x, b);
      c = hn::MulAdd(hn::Set(d, weights[2 * length + k]), x, c);
      e = hn::MulAdd(hn::Set(d, weights[3 * length + k]), x, e);
      largest = hn::Max(largest, hn::Max(hn::Max(hn::Abs(a), hn::Abs(b)), hn::Max(hn::Abs(c), hn::Abs(e))));
    }
  }
  return hn::ReduceMax(d, largest);
}

}  // namespace opdiff::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opdiff {

HWY_EXPORT(measure_extent);
HWY_EXPORT(flush_small);
HWY_EXPORT(run_sums);

Extent extent_of(std::span<const float> values) { return HWY_DYNAMIC_DISPATCH(measure_extent)(values); }

void flush_subnormals(std::span<float> values) { HWY_DYNAMIC_DISPATCH(flush_small)(values); }

float largest_running_sum(std::span<const float> weights, std::span<const float> columns) {
  return HWY_DYNAMIC_DISPATCH(run_sums)(weights, columns);
}

std::vector<Extent> extents_of_rows(const Tensor& tensor) {
  std::vector<Extent> extents(tensor.rows());
  std::vector<float> values(tensor.shape[0]);
  for (int64_t row = 0; row < tensor.rows(); ++row) {
    tensor.read(row_start(tensor, row), values);
    extents[row] = extent_of(values);
  }
  return extents;
}

bool holds_reals(const Tensor& tensor) {
  return tensor && tensor.data != nullptr && tensor.size() > 0 && tensor.type->kind != Type::Kind::integer &&
         tensor.type->is_readable();
}

std::vector<int64_t> spread(int64_t count, int64_t most) {
  std::vector<int64_t> picks(std::min(count, most));
  for (int64_t i = 0; i < std::ssize(picks); ++i) picks[i] = (i + 1) * count / std::ssize(picks) - 1;
  return picks;
}

double median(std::vector<double> values) {
  if (values.empty()) return 0;
  const auto middle = values.begin() + (std::ssize(values) - 1) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

}  // namespace opdiff
#endif
