// Imitates the 8-bit rounding that backends give to activations before a product with quantised weights.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "tensor/type.h"

namespace opdiff {

// A value that an honest backend may round the other way, and how far that would move it.
struct Tie {
  int64_t index;
  float step;
};

// Rounds each block of `block` values to multiples of its largest / 127. As in ggml, blocks of 32 keep that scale as
// float16 if `is_ggml`, and others as float32. A backend may work out the codes in `precision`.
std::vector<Tie> round_to_q8(std::span<float> values, int64_t block, const Type& precision, bool is_ggml = true);

}  // namespace opdiff
