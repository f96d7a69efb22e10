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
  // For `count` rows of activations from `first` on.
  Checksum(const Operand& weights, const Operand& activations, int64_t first, int64_t count, uint64_t seed);

  // Whether the results for one row of activations, which start at the flat index `at` of `output`, are right.
  bool clears(int64_t row, const Tensor& output, int64_t at);

 private:
  const Operand& activations_;
  int64_t first_;
  std::vector<float> factors_;  // 0 for a row of zeros.
  std::vector<double> expected_;
  std::vector<double> results_;
};

}  // namespace opdiff
