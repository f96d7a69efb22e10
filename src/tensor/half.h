// Conversions between float and the two 16-bit real types, in SIMD.
#pragma once

#include <cstddef>
#include <span>

#include "tensor/type.h"

namespace opdiff {

// `type` is f16 or bf16.
void widen_halves(const Type& type, const std::byte* halves, std::span<float> values);

// Rounds to the nearest value of `type`, ties to even. Values beyond its range stay as they are.
void round_to_half(const Type& type, std::span<float> values);

}  // namespace opdiff
