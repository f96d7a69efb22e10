#pragma once

#include "reference/window.h"

namespace opdiff {

enum class Pooling { maximum, mean_with_padding, mean_without_padding };

// In flat order, x is [the window's inputs, planes] and the result, of `result_size` elements, is [positions, planes].
Work pool(const Tensor& x, const Window& window, Pooling pooling, int64_t result_size);

}  // namespace opdiff
