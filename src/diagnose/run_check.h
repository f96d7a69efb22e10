#pragma once

#include "diagnose/progress.h"
#include "diagnose/results.h"
#include "diagnose/second_run.h"
#include "judge/judge.h"

namespace opdiff {

struct RunOptions {
  Depth depth = Depth::screened;
  ProgressListener listener;
  SecondRun* second = nullptr;
  bool is_second_look = false;  // These ops have been judged before, so a known bug gains no occurrences.
};

// Judges every op of one run, to its end or its crash. Adds the run and its findings to the results.
DeviceRun& check_run(OpStream& run, const RunOptions& options, Results& results);

}  // namespace opdiff
