// Ops that write rows into a tensor and leave the rest of it as it was.
#pragma once

#include "reference/work.h"

namespace opdiff {

// Row (i1, i2, i3) of `rows` replaces row (indices[i1, i2, i3], i2, i3) of `base`; `indices` repeats as needed.
// Where several rows go to one place, each element may come from any of them.
Work scatter_rows(const Tensor& base, const Tensor& rows, const Tensor& indices);

// Where a patch goes, in elements of the flattened base.
struct PatchPlace {
  int64_t offset;
  std::array<int64_t, 3> strides;  // Of the patch's dimensions 1 to 3.
};

Work set_patch(const Tensor& base, const Tensor& patch, const PatchPlace& place);
Work add_patch(const Tensor& base, const Tensor& patch, const PatchPlace& place);

}  // namespace opdiff
