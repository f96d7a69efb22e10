#pragma once

#include <memory>

#include "graph/op_stream.h"

namespace opdiff {

// Chooses ops. An op must match one entry of each list that is not empty.
struct Filter {
  std::vector<std::string> steps;  // "3", "0-2" or "5-"
  std::vector<std::string> ops;    // "MUL_MAT", or a variant such as "SILU", in any letter case.
  std::vector<std::string> names;  // Shell patterns.

  // Throws Error for a malformed step.
  bool takes_step(int step) const;
  bool takes(const Op& op) const;
  // As options. Empty if it takes everything.
  std::string text() const;
};

std::unique_ptr<OpStream> filtered(std::unique_ptr<OpStream> stream, Filter filter);

}  // namespace opdiff
