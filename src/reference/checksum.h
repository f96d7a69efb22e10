#pragma once

#include <vector>

#include "reference/product.h"

namespace opdiff {

// Clears a tile of a product for a small share of the cost of computing it.
//
// A random combination of the tile's weight rows, times a row of activations, must equal the same combination of the
// results. Each factor is at least 1 / its row's norm, and the whole sum gets only the tolerance of a single element,
// which honest float32 sums are far inside. So one element that is off by two tolerances cannot pass. Whatever is not
// cleared is computed exactly, so a checksum never blames an op.
class Checksum {
 public:
  static constexpr int64_t weight_rows = 32;  // The most that one checksum should cover.

  Checksum(const Operand& weights, uint64_t seed);

  // For each of `count` rows of activations from `first` on, whether its results are right. That of the n-th of them
  // and weight row m is results[n * row_stride + m * weight_stride].
  std::vector<bool> clears(const Operand& activations, int64_t first, int64_t count, const double* results,
                           int64_t row_stride, int64_t weight_stride) const;

 private:
  std::vector<float> factors_;  // 0 for a row of zeros.
  std::vector<float> combined_;
};

// Calls `compute(first, count)` for each run of up to `longest` rows that are not cleared.
void for_each_open_run(const std::vector<bool>& is_cleared, int64_t longest,
                       const std::function<void(int64_t first, int64_t count)>& compute);

}  // namespace opdiff
