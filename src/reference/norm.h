#pragma once

#include <cmath>

#include "reference/work.h"

namespace opdiff {

// x / sqrt(mean(x^2) + epsilon), by row.
Work rms_norm(const Tensor& x, double epsilon);

// x / max(sqrt(sum(x^2)), epsilon), by row.
Work l2_norm(const Tensor& x, double epsilon);

// (x - mean) / sqrt(variance + epsilon), by row. A variance that is taken as mean(x^2) - mean^2 cancels, which
// may cost up to the share `most_cancelled` of a result.
Work layer_norm(const Tensor& x, double epsilon, double most_cancelled = INFINITY);

// As layer_norm, over each group of `channels_per_group` planes along dimension 2. The last group may be smaller.
Work group_norm(const Tensor& x, int64_t channels_per_group, double epsilon);

}  // namespace opdiff
