#pragma once

#include "graph/fragment.h"

namespace opdiff {

// The same ops with numbers for names, and with seeded values. Of a tensor's values only these are left: their size to
// a power of two, whether they have one sign, and where a mask or a cache holds infinities or rows of zeros.
// Positions stay, and indices into a table are drawn anew. Throws Error for a type that ggml cannot encode.
Fragment anonymised(Fragment ops, uint32_t seed);

}  // namespace opdiff
