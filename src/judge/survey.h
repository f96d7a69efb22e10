// A look at a sample of an op's output, to learn which arithmetic its kernel really uses.
//
// A loose arithmetic would excuse a small bug in a precise kernel. So it counts only if the sample leaves it
// believable: see `rules_out`.
#pragma once

#include "judge/tally.h"
#include "reference/arithmetic.h"

namespace opdiff {

// Elements where both values are 0 say nothing about arithmetic, and are left out.
struct Survey {
  Arithmetic arithmetic = Arithmetic::exact;
  int64_t count = 0;
  bool may_fit = true;  // No sampled element is clearly wrong.
  double median_noise = 0;

  // These are measured after removing any constant gain, which would hide how precise the kernel is.
  int64_t outside = 0;
  int64_t well_within = 0;
  double median_error = 0;
  double high_error = 0;  // The 90th percentile.

  // Whether this survey shows that the kernel does not use the statistical arithmetic of `looser`.
  bool rules_out(const Survey& looser) const;
};

Survey survey(const Op& op, Arithmetic arithmetic, const Work& work, Parts parts);

}  // namespace opdiff
