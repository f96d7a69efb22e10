// Checks that keep kernels inside their tensors, whatever a trace claims.
#pragma once

#include <algorithm>

#include "reference/work.h"

namespace opdiff {

inline NoReference mismatched_shapes() { return NoReference{"its shapes do not fit together"}; }

// Whether whole copies of `tile` fill `shape`.
inline bool tiles(const Dims& tile, const Dims& shape) {
  return std::ranges::equal(tile, shape, [](int64_t part, int64_t whole) { return part > 0 && whole % part == 0; });
}

// The elements of `indices` in flat order. Throws NoReference unless all are in [0, limit).
inline std::vector<int64_t> checked_indices(const Tensor& indices, int64_t limit) {
  const std::vector<double> numbers = indices.values();
  if (!std::ranges::all_of(numbers, [&](double index) { return index >= 0 && index < static_cast<double>(limit); })) {
    throw NoReference("one of its indices is out of range");
  }
  return {numbers.begin(), numbers.end()};
}

}  // namespace opdiff
