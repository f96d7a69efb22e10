#pragma once

#include "reference/work.h"

namespace opdiff {

// Consecutive output elements for a kernel to fill, in whole quantisation blocks. Both spans start as zeros.
struct Stretch {
  int64_t first;  // Flat index.
  std::span<double> value;
  std::span<double> slack;
};

// As by_rows, for ops to which rows mean nothing. A row may be one element or a whole cache, and neither suits a part.
Work by_stretches(int64_t count, std::function<void(const Stretch&)> fill);

}  // namespace opdiff
