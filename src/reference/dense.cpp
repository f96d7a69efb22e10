#include "reference/dense.h"

#include <algorithm>
#include <cmath>

#include "base/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reference/dense.cpp"
#include <hwy/foreach_target.h>  // Must precede highway.h.

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace opdiff::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;
using Doubles = hn::ScalableTag<double>;
using Floats = hn::ScalableTag<float>;

// The sums of a tile and one row of operands must fit the vector registers.
constexpr int tile_a = 4;
constexpr int tile_b = HWY_REGISTERS >= 32 ? 5 : 2;

// Adds the products of `count` columns of an A x B tile to `out`.
template <int A, int B>
HWY_INLINE void add_tile(const float* a, const float* b, int64_t stride, size_t count, double* out,
                         int64_t out_stride) {
  const Doubles d;
  const hn::Rebind<float, Doubles> df;
  hn::Vec<Doubles> sums[B][A];
  for (auto& row : sums) std::ranges::fill(row, hn::Zero(d));
  const auto step = [&](size_t k, auto load) HWY_ATTR {
    hn::Vec<Doubles> left[A];
#pragma GCC unroll 8
    for (int m = 0; m < A; ++m) left[m] = hn::PromoteTo(d, load(a + m * stride + k));
#pragma GCC unroll 8
    for (int n = 0; n < B; ++n) {
      const auto right = hn::PromoteTo(d, load(b + n * stride + k));
#pragma GCC unroll 8
      for (int m = 0; m < A; ++m) sums[n][m] = hn::MulAdd(left[m], right, sums[n][m]);
    }
  };
  size_t k = 0;
  for (; k + hn::Lanes(d) <= count; k += hn::Lanes(d))
    step(k, [&](const float* p) HWY_ATTR { return hn::LoadU(df, p); });
  if (k < count) step(k, [&](const float* p) HWY_ATTR { return hn::LoadN(df, p, count - k); });
#pragma GCC unroll 8
  for (int n = 0; n < B; ++n) {
#pragma GCC unroll 8
    for (int m = 0; m < A; ++m) out[n * out_stride + m] += hn::ReduceSum(d, sums[n][m]);
  }
}

template <int B>
void add_strip(const Matrix& a, const float* b, int64_t first, size_t count, double* out) {
  int64_t m = 0;
  const auto row = [&] { return a.data + m * a.length + first; };
  for (; m + tile_a <= a.rows; m += tile_a) add_tile<tile_a, B>(row(), b + first, a.length, count, out + m, a.rows);
  for (; m < a.rows; ++m) add_tile<1, B>(row(), b + first, a.length, count, out + m, a.rows);
}

void dot_rows(const Matrix& a, const Matrix& b, double* out) {
  constexpr int64_t columns_in_cache = 1024;
  std::fill_n(out, a.rows * b.rows, 0.0);
  for (int64_t first = 0; first < a.length; first += columns_in_cache) {
    const size_t count = std::min(columns_in_cache, a.length - first);
    int64_t n = 0;
    for (; n + tile_b <= b.rows; n += tile_b)
      add_strip<tile_b>(a, b.data + n * b.length, first, count, out + n * a.rows);
    for (; n < b.rows; ++n) add_strip<1>(a, b.data + n * b.length, first, count, out + n * a.rows);
  }
}

// Calls `body(load, i)` for each vector's worth of `count` floats. The last load is padded with zeros.
template <typename Body>
HWY_INLINE void for_each_vector(size_t count, Body body) {
  const Floats d;
  size_t i = 0;
  for (; i + hn::Lanes(d) <= count; i += hn::Lanes(d))
    body([&](const float* p) HWY_ATTR { return hn::LoadU(d, p + i); }, i);
  if (i < count) body([&](const float* p) HWY_ATTR { return hn::LoadN(d, p + i, count - i); }, i);
}

Magnitude magnitude(std::span<const float> values) {
  const Floats d;
  auto squares = hn::Zero(d);
  auto largest = hn::Zero(d);
  for_each_vector(values.size(), [&](auto load, size_t) HWY_ATTR {
    const auto value = load(values.data());
    squares = hn::MulAdd(value, value, squares);
    largest = hn::Max(largest, hn::Abs(value));
  });
  const double top = hn::ReduceMax(d, largest);
  const bool squares_fit_float = top > 0x1p-50 && top < 0x1p50;
  return {std::sqrt(squares_fit_float ? hn::ReduceSum(d, squares) : top * top * static_cast<double>(values.size())),
          top};
}

void float16_size_squares(std::span<const float> values, float flush_limit, float* squares) {
  const Floats d;
  const auto smallest_normal = hn::Set(d, 0x1p-14F);
  for_each_vector(values.size(), [&](auto load, size_t i) HWY_ATTR {
    const auto size = hn::Abs(load(values.data()));
    const auto flushed = hn::Mul(size, hn::Set(d, 0x1p11F));
    const auto denormal = hn::Min(flushed, hn::Max(smallest_normal, hn::Set(d, flush_limit)));
    const auto result = hn::IfThenElse(hn::Lt(size, smallest_normal), denormal, size);
    hn::StoreN(hn::Mul(result, result), d, squares + i, values.size() - i);
  });
}

Deviations weighted_deviations(std::span<const float> values, float centre, const float* first, const float* second) {
  const Floats d;
  auto first_sum = hn::Zero(d);
  auto second_sum = hn::Zero(d);
  for_each_vector(values.size(), [&](auto load, size_t) HWY_ATTR {
    const auto deviation = hn::AbsDiff(load(values.data()), hn::Set(d, centre));
    first_sum = hn::MulAdd(load(first), deviation, first_sum);
    second_sum = hn::MulAdd(load(second), deviation, second_sum);
  });
  return {hn::ReduceSum(d, first_sum), hn::ReduceSum(d, second_sum)};
}

void exp_in_place(std::span<double> values) {
  const Doubles d;
  const auto limit = hn::Set(d, 700);  // Highway's Exp is defined only short of overflow.
  for (size_t i = 0; i < values.size(); i += hn::Lanes(d)) {
    const auto x = hn::LoadN(d, &values[i], values.size() - i);
    const auto beyond = hn::IfThenZeroElse(hn::Lt(x, hn::Zero(d)), hn::Mul(x, hn::Inf(d)));
    hn::StoreN(hn::IfThenElse(hn::Lt(hn::Abs(x), limit), hn::Exp(d, x), beyond), d, &values[i], values.size() - i);
  }
}

}  // namespace opdiff::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opdiff {

HWY_EXPORT(dot_rows);
HWY_EXPORT(magnitude);
HWY_EXPORT(float16_size_squares);
HWY_EXPORT(weighted_deviations);
HWY_EXPORT(exp_in_place);

void dot_rows(const Matrix& a, const Matrix& b, double* out) { HWY_DYNAMIC_DISPATCH(dot_rows)(a, b, out); }

Magnitude magnitude(std::span<const float> values) { return HWY_DYNAMIC_DISPATCH(magnitude)(values); }

void float16_size_squares(std::span<const float> values, float flush_limit, float* squares) {
  HWY_DYNAMIC_DISPATCH(float16_size_squares)(values, flush_limit, squares);
}

Deviations weighted_deviations(std::span<const float> values, float centre, const float* first, const float* second) {
  return HWY_DYNAMIC_DISPATCH(weighted_deviations)(values, centre, first, second);
}

void exp_in_place(std::span<double> values) { HWY_DYNAMIC_DISPATCH(exp_in_place)(values); }

}  // namespace opdiff
#endif
