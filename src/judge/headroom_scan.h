// The inner loops of the search for float16 hazards, in SIMD with run-time dispatch.
#pragma once

#include <span>
#include <vector>

#include "tensor/tensor.h"

namespace opdiff {

constexpr float float16_smallest_normal = 0x1p-14F;

// NaN, infinities and the huge negative numbers that some masks use for -inf are left out.
struct Extent {
  double largest = 0;
  double norm = 0;
  double subnormal_norm = 0;  // Of the values that are subnormal in float16.
  bool is_finite = true;      // Nothing was left out.
};

Extent extent_of(std::span<const float> values);
std::vector<Extent> extents_of_rows(const Tensor& tensor);

void flush_subnormals(std::span<float> values);

// The number of rows of activations, and of weights, that largest_running_sum takes at once.
constexpr int64_t running_columns = 16;
constexpr int64_t running_rows = 4;

// The largest size that any dot product reaches on its way from the first term to the last. `weights` holds
// running_rows rows, and `columns` holds term k of activation row n at k * running_columns + n.
float largest_running_sum(std::span<const float> weights, std::span<const float> columns);

// It is present, not empty, and can be decoded to real numbers.
bool holds_reals(const Tensor& tensor);

// Where a row starts, by its flat number.
inline Dims row_start(const Tensor& tensor, int64_t row) { return position(tensor.shape, row * tensor.shape[0]); }

// Up to `most` evenly spaced numbers below `count`, ending with the last.
std::vector<int64_t> spread(int64_t count, int64_t most);

// The lower one of two, and 0 of none.
double median(std::vector<double> values);

}  // namespace opdiff
