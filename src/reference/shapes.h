// A trace may hold anything, and ggml changes its layouts, so kernels check the shapes that they index by.
#pragma once

#include "reference/work.h"

namespace opdiff {

inline void require_fit(bool shapes_fit) {
  if (!shapes_fit) throw NoReference("its shapes and parameters do not fit together in a known way");
}

}  // namespace opdiff
