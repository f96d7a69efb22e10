#pragma once

#include <functional>
#include <optional>

#include "diagnose/reshape/axes.h"

namespace opdiff {

// The same ops with `length` places along the axis, which take the values from `start` on, round and round. Tensors
// keep the order of their strides, their gaps, their alignment, and whether they are in place. Empty if that gives no
// valid ops. The results have no values.
std::optional<Fragment> resized(const Fragment& fragment, const Axis& axis, int64_t start, int64_t length);

// Gives the op indices that lie within its table: `renumber` of the old ones, modulo its length. False if it is too
// short.
bool mend_indices(Fragment& fragment, Op& op, const std::function<int64_t(int64_t index, int64_t place)>& renumber);

}  // namespace opdiff
