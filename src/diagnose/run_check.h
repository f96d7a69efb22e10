#pragma once

#include "diagnose/probes/sampler.h"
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
  Sampler* sampler = nullptr;
  // If set, starts the run again after a crash or a hang, keeping these kernels from their backends.
  std::function<std::unique_ptr<OpStream>(const std::set<std::string>& avoided)> restart;
};

// Judges every op of one run, and ends it. Adds the run and its findings to the results.
DeviceRun& check_run(std::unique_ptr<OpStream> run, const RunOptions& options, Results& results);

}  // namespace opdiff
