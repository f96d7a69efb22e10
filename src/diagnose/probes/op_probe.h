#pragma once

#include "diagnose/results.h"
#include "engines/rig.h"
#include "formats/trace_layout.h"
#include "judge/tally.h"

namespace opdiff {

// A fault that shows one time in three is missed in this many runs once in 650.
constexpr int runs_for_a_race = 16;

struct OpProbe {
  int runs = 0;      // At least one for each fill of memory.
  int repeats = 24;  // Of a run that went wrong, to learn how often it does.
  int threads = 0;
  Depth depth = Depth::screened;
  std::optional<trace::ContentHash> right_result;  // Needs no judging.
};

// Runs the rig's one op among guard bytes and over poisoned memory, and tells which kind of fault it has, if any.
std::optional<Finding> probe_op(Rig& rig, const OpProbe& probe);

}  // namespace opdiff
