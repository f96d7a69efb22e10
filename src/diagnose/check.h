#pragma once

#include "diagnose/probes/probes.h"
#include "diagnose/results.h"
#include "diagnose/run_check.h"
#include "diagnose/subject.h"

namespace opdiff {

struct CheckRequest {
  Subject subject;
  std::vector<std::string> devices;  // Empty means all.
  std::string against;
  Depth depth = Depth::screened;
  bool probes = true;
  SweepOptions sweep;
};

// These throw Error for bad input.

// Judges every op: of a model on each device, of a program as it runs, or of a recording as it was recorded.
Results check(const CheckRequest& request, const ProgressListener& listener);

// Runs a recording's ops on each device, first alone and then as whole graphs, and judges both.
Results replay(const CheckRequest& request, const ProgressListener& listener);
void replay_on(const CheckRequest& request, const std::string& device, Rig& rig, Results& results,
               const ProgressListener& listener);

}  // namespace opdiff
