#pragma once

#include <optional>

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

// Gives the last op's result the memory of the first op's input, as an allocator may once that input has been read.
// Empty if the input is state, or if it is read again by the last op.
std::optional<Fragment> with_reused_input(Fragment group, int input);

}  // namespace opdiff
