#include "reference/dense.h"

#include <algorithm>
#include <cmath>
#include <vector>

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

// The sums of a tile, a column of its B operands and one more must fit the vector registers.
constexpr int tile_a = 4;
constexpr int tile_b = HWY_REGISTERS >= 32 ? 5 : 3;

template <typename T>
struct Rows {
  const T* data;
  int64_t stride;

  const T* operator[](int64_t row) const { return data + row * stride; }
  Rows from(int64_t row) const { return {(*this)[row], stride}; }
};

// Adds the products of `count` columns of an A x B tile to `out`.
template <int A, int B, typename T>
HWY_INLINE void add_tile(Rows<T> a, Rows<T> b, size_t count, double* out, int64_t out_stride) {
  const hn::ScalableTag<T> d;
  using Vector = hn::Vec<decltype(d)>;
  Vector sums[B][A];
  for (auto& row : sums) std::ranges::fill(row, hn::Zero(d));
  const auto step = [&](size_t k, auto load) HWY_ATTR {
    Vector right[B];
#pragma GCC unroll 8
    for (int n = 0; n < B; ++n) right[n] = load(b[n] + k);
#pragma GCC unroll 8
    for (int m = 0; m < A; ++m) {
      const Vector left = load(a[m] + k);
#pragma GCC unroll 8
      for (int n = 0; n < B; ++n) sums[n][m] = hn::MulAdd(left, right[n], sums[n][m]);
    }
  };
  size_t k = 0;
  for (; k + hn::Lanes(d) <= count; k += hn::Lanes(d)) step(k, [&](const T* p) HWY_ATTR { return hn::LoadU(d, p); });
  if (k < count) step(k, [&](const T* p) HWY_ATTR { return hn::LoadN(d, p, count - k); });
#pragma GCC unroll 8
  for (int n = 0; n < B; ++n) {
#pragma GCC unroll 8
    for (int m = 0; m < A; ++m) out[n * out_stride + m] += hn::ReduceSum(d, sums[n][m]);
  }
}

template <int B, typename T>
void add_strip(Rows<T> a, int64_t a_rows, Rows<T> b, size_t count, double* out) {
  int64_t m = 0;
  for (; m + tile_a <= a_rows; m += tile_a) add_tile<tile_a, B>(a.from(m), b, count, out + m, a_rows);
  for (; m < a_rows; ++m) add_tile<1, B>(a.from(m), b, count, out + m, a_rows);
}

// Some columns of some rows as T. Widening is slower than multiplying, so it is done once, into `buffer`.
template <typename T>
Rows<T> block_of(const Matrix& matrix, int64_t row, int64_t rows, int64_t column, int64_t columns,
                 std::vector<T>& buffer) {
  const Rows<float> source{matrix.data + row * matrix.length + column, matrix.length};
  if constexpr (std::is_same_v<T, float>) {
    return source;
  } else {
    buffer.resize(std::max<size_t>(buffer.size(), rows * columns));
    for (int64_t r = 0; r < rows; ++r) {
      for (int64_t k = 0; k < columns; ++k) buffer[r * columns + k] = source[r][k];
    }
    return {buffer.data(), columns};
  }
}

template <typename T>
void dot_rows_as(const Matrix& a, const Matrix& b, double* out) {
  constexpr int64_t columns_in_cache = 6144 / sizeof(T);
  thread_local std::vector<T> a_buffer;
  thread_local std::vector<T> b_buffer;
  std::fill_n(out, a.rows * b.rows, 0.0);
  for (int64_t first = 0; first < a.length; first += columns_in_cache) {
    const int64_t count = std::min(columns_in_cache, a.length - first);
    const Rows<T> left = block_of(a, 0, a.rows, first, count, a_buffer);
    int64_t n = 0;
    for (; n + tile_b <= b.rows; n += tile_b) {
      add_strip<tile_b>(left, a.rows, block_of(b, n, tile_b, first, count, b_buffer), count, out + n * a.rows);
    }
    for (; n < b.rows; ++n)
      add_strip<1>(left, a.rows, block_of(b, n, 1, first, count, b_buffer), count, out + n * a.rows);
  }
}

void dot_rows(const Matrix& a, const Matrix& b, double* out) { dot_rows_as<double>(a, b, out); }
void rough_dot_rows(const Matrix& a, const Matrix& b, double* out) { dot_rows_as<float>(a, b, out); }

void combine_rows(const Matrix& rows, const float* factors, float* out) {
  const Floats d;
  const size_t lanes = hn::Lanes(d);
  const auto length = static_cast<size_t>(rows.length);
  constexpr int chains = 4;  // Independent sums, to hide the latency of an addition.
  size_t k = 0;
  for (; k + chains * lanes <= length; k += chains * lanes) {
    hn::Vec<Floats> sums[chains];
    std::ranges::fill(sums, hn::Zero(d));
    for (int64_t m = 0; m < rows.rows; ++m) {
#pragma GCC unroll 8
      for (int c = 0; c < chains; ++c) {
        sums[c] = hn::MulAdd(hn::Set(d, factors[m]), hn::LoadU(d, rows.data + m * length + k + c * lanes), sums[c]);
      }
    }
    for (int c = 0; c < chains; ++c) hn::StoreU(sums[c], d, out + k + c * lanes);
  }
  for (; k < length; ++k) {
    out[k] = 0;
    for (int64_t m = 0; m < rows.rows; ++m) out[k] += factors[m] * rows.data[m * length + k];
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
  // Four vectors at a time, so that the running sum is not what each step waits for.
  const size_t lanes = hn::Lanes(d);
  const size_t bulk = values.size() / (4 * lanes) * (4 * lanes);
  for (const float* p = values.data(); p < values.data() + bulk; p += 4 * lanes) {
    const auto a = hn::Abs(hn::LoadU(d, p));
    const auto b = hn::Abs(hn::LoadU(d, p + lanes));
    const auto c = hn::Abs(hn::LoadU(d, p + 2 * lanes));
    const auto e = hn::Abs(hn::LoadU(d, p + 3 * lanes));
    squares = hn::Add(squares, hn::MulAdd(a, a, hn::MulAdd(b, b, hn::MulAdd(c, c, hn::Mul(e, e)))));
    largest = hn::Max(largest, hn::Max(hn::Max(a, b), hn::Max(c, e)));
  }
  for_each_vector(values.size() - bulk, [&](auto load, size_t) HWY_ATTR {
    const auto value = load(values.data() + bulk);
    squares = hn::MulAdd(value, value, squares);
    largest = hn::Max(largest, hn::Abs(value));
  });
  const double top = hn::ReduceMax(d, largest);
  const double sum = hn::ReduceSum(d, squares);
  const bool squares_fit_float = top > 0x1p-50 && top < 0x1p50;
  return {std::sqrt(squares_fit_float || std::isnan(sum) ? sum : top * top * static_cast<double>(values.size())), top};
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
HWY_EXPORT(rough_dot_rows);
HWY_EXPORT(combine_rows);
HWY_EXPORT(magnitude);
HWY_EXPORT(float16_size_squares);
HWY_EXPORT(weighted_deviations);
HWY_EXPORT(exp_in_place);

void dot_rows(const Matrix& a, const Matrix& b, double* out) { HWY_DYNAMIC_DISPATCH(dot_rows)(a, b, out); }

void rough_dot_rows(const Matrix& a, const Matrix& b, double* out) { HWY_DYNAMIC_DISPATCH(rough_dot_rows)(a, b, out); }

void combine_rows(const Matrix& rows, const float* factors, float* out) {
  HWY_DYNAMIC_DISPATCH(combine_rows)(rows, factors, out);
}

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
