// In flat order, x is [the window's inputs, channels, images], and `result_size` is the result's number of elements.
#pragma once

#include "reference/arithmetic.h"
#include "reference/window.h"

namespace opdiff {

// What lies under the window: [taps, channels, positions, images].
Work im2col(const Tensor& x, const Window& window, int64_t channels, int64_t result_size);

// In flat order, `filters` is [taps, channels, filters] and the result is [positions, filters, images].
// A transposed window makes it a transposed convolution. Each of the `groups` has its share of the channels and of the
// filters, and a filter spans only the channels of its group.
Work convolution(const Tensor& x, const Tensor& filters, const Window& window, int64_t channels, int64_t result_size,
                 Arithmetic arithmetic, int64_t groups = 1);

// Each channel has one filter of its own: `filters` is [taps, channels].
Work depthwise_convolution(const Tensor& x, const Tensor& filters, const Window& window, int64_t result_size);

}  // namespace opdiff
