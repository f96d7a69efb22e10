// Ops that give the indices of a row's elements by rank. Ties make several answers right, so these kernels take the
// indices that the backend claims, and return the right answer that agrees with most of them.
#pragma once

#include "reference/work.h"

namespace opdiff {

enum class Direction { ascending, descending };

// The indices of each row's first elements after sorting, as many as a row of `claimed` holds.
Work sorted_indices(const Tensor& x, Direction direction, const Tensor& claimed);

// The same indices, in any order.
Work selected_indices(const Tensor& x, Direction direction, const Tensor& claimed);

}  // namespace opdiff
