#pragma once

#include "judge/headroom.h"

namespace opdiff {

// MUL_MAT, or MUL_MAT_ID if there are choices of experts.
struct WatchedProduct {
  Tensor weights, activations, choices;
  Tensor result;  // Only a hint of where to look, and may be absent.
  bool may_sum_in_float16 = true;
  bool are_weights_computed = false;  // They are activations too, such as keys, and so can be of any size.
};

RangeUse range_of_product(const WatchedProduct& product);

}  // namespace opdiff
