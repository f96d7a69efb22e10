#pragma once

#include "graph/fragment.h"

namespace opdiff {

// Another way for one input to lie in memory, as a view gives it.
struct Layout {
  enum class Kind { gaps, swapped };

  int input = 0;
  Kind kind = Kind::gaps;

  std::string description() const;
};

// Those that ggml allows for this op.
std::vector<Layout> layouts_of(const Op& op);

// For a fragment of one op.
Fragment with_layout(Fragment fragment, const Layout& layout);

}  // namespace opdiff
