#pragma once

#include "reference/work.h"

namespace opdiff {

// The unpadded convolution of each channel with its own taps that precedes a state-space layer.
// x is [time, channels, sequences], taps is [time, channels], and the result is [channels, time, sequences].
Work short_convolution(const Tensor& x, const Tensor& taps, const Dims& result);

}  // namespace opdiff
