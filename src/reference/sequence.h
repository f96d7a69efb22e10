// Ops that make their values from a formula.
#pragma once

#include "reference/arithmetic.h"
#include "reference/work.h"

namespace opdiff {

Work constant(int64_t count, double value);

// start + i step
Work ramp(int64_t count, double start, double step);

// A row for each time: the cosines, then the sines, of width / 2 angles whose frequencies fall geometrically from 1
// towards 1 / longest_period. An odd width ends with a zero.
Work timestep_embedding(const Tensor& times, int64_t width, double longest_period, Arithmetic arithmetic);

}  // namespace opdiff
