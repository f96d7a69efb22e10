// The inner loops of the reference kernels, in SIMD with run-time dispatch.
#pragma once

#include <cstdint>
#include <span>

namespace opdiff {

// Packed rows of equal length.
struct Matrix {
  const float* data = nullptr;
  int64_t rows = 0;
  int64_t length = 0;
};

// out[n * a.rows + m] = dot(row m of a, row n of b). Each product is exact and the sums are float64.
void dot_rows(const Matrix& a, const Matrix& b, double* out);

// The same in float32, for budgets and screens.
void rough_dot_rows(const Matrix& a, const Matrix& b, double* out);

// out = the sum of factors[m] * row m, in float32.
void combine_rows(const Matrix& rows, const float* factors, float* out);

struct Magnitude {
  double norm = 0;
  double largest = 0;
};
// Accurate to a few digits, which is all that a budget needs.
Magnitude magnitude(std::span<const float> values);

// The squares of the sizes that float16 rounding errors are relative to. A normal value is its own size. A denormal
// one has a fixed spacing and may be flushed to 0, which is allowed for up to a size of `flush_limit`.
void float16_size_squares(std::span<const float> values, float flush_limit, float* squares);

// The sums of first[i] * |values[i] - centre| and of second[i] * |values[i] - centre|.
struct Deviations {
  double first = 0;
  double second = 0;
};
Deviations weighted_deviations(std::span<const float> values, float centre, const float* first, const float* second);

void exp_in_place(std::span<double> values);

}  // namespace opdiff
