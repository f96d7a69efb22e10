#pragma once

#include "reference/work.h"

namespace opdiff {

enum class Interpolation {
  nearest,  // Rounds the coordinate down.
  linear,
  antialiased_linear,
  cubic,  // Keys' kernel with a = -0.75.
};

// Resamples x to the shape of `observed`. The interpolation and `aligns_corners` apply to dimensions 0 and 1; the
// others are always `nearest`. A float32 coordinate may fall on either side of a boundary between two inputs. The
// backend's result, `observed`, serves only to tell which of the two it took.
Work resize(const Tensor& x, Interpolation interpolation, bool aligns_corners, const Tensor& observed);

}  // namespace opdiff
