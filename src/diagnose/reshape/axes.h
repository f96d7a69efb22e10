#pragma once

#include "graph/fragment.h"

namespace opdiff {

// Dimensions of a fragment's tensors that can change their length together.
struct Axis {
  struct Slot {
    Part part;
    int dimension;
  };

  std::vector<Slot> slots;  // One that is a multiple of `extent` long stays that multiple, as grouped heads must.
  int64_t extent = 0;
  int64_t granule = 1;   // A length must be a multiple of this.
  int64_t elements = 0;  // Of its largest tensor.
  int ops = 0;           // How many have a tensor on it.
  char letter = 0;       // As in the form of the first of those.

  bool is_batch() const { return letter == 'n'; }
  bool is_outer() const { return letter == 'b' || letter == 'c'; }
  std::string_view noun() const;
};

// The longest first.
std::vector<Axis> axes_of(const Fragment& fragment);

}  // namespace opdiff
