#pragma once

#include <vector>

#include "reference/arithmetic.h"
#include "reference/work.h"

namespace opdiff {

// Two elements of a row that turn together, by position * frequency.
struct RotaryPair {
  int64_t first = 0;
  int64_t second = 0;
  double frequency = 0;
  int64_t axis = 0;      // Which of a token's positions applies.
  int64_t exponent = 0;  // The frequency comes from this power of a float32 ratio, whose error grows with it.
};

// x is [size, heads, tokens, batches] and positions is [tokens * axes]. Elements in no pair are copied.
Work rope(const Tensor& x, const Tensor& positions, std::vector<RotaryPair> pairs, double magnitude,
          Arithmetic arithmetic);

// As rope, with each pair's turn given. The tables are [pairs, tokens * batches]. Each product is rounded by
// `roundoff`.
Work rope_by_table(const Tensor& x, const Tensor& cosines, const Tensor& sines, std::vector<RotaryPair> pairs,
                   double roundoff);

}  // namespace opdiff
