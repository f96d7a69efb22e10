#pragma once

#include <optional>

#include "graph/op.h"
#include "judge/misfits.h"
#include "judge/noise_tests.h"
#include "reference/work.h"

namespace opdiff {

// A half-open range of a Work's parts.
struct Parts {
  int64_t begin = 0;
  int64_t end = 0;
};

// Whether a kernel may clear elements with a checksum instead of computing each.
enum class Depth { screened, exhaustive };

// How an op's output stands against one arithmetic.
struct Tally {
  int64_t seen = 0;
  int64_t nonzero = 0;
  int64_t telling = 0;    // Elements for which 0 would be wrong.
  int64_t undefined = 0;  // Elements with no defined result or budget.
  Misfits misfits;
  Misfits unrepresentable;  // NaN or +Inf where the exact result is also undefined or too large.
  std::optional<Excess> excess;

  bool fits() const { return misfits.count == 0 && !excess; }
  void merge(const Tally& other);
};

Tally tally(const Op& op, const Work& work, Parts parts, Depth depth);

}  // namespace opdiff
