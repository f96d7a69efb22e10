#pragma once

#include "reference/work.h"

namespace opdiff {

// The x of `lower` x = `right`, for each matrix of a batch. Elements above the diagonal of `lower` are ignored.
Work solve_lower_triangular(const Tensor& lower, const Tensor& right);

}  // namespace opdiff
