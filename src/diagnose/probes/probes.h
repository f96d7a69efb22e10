// Looks for the faults that hide when ops are watched one at a time, and tells the kinds of those that were found.
#pragma once

#include "diagnose/probes/sampler.h"
#include "diagnose/progress.h"
#include "diagnose/results.h"
#include "engines/rig.h"
#include "judge/tally.h"

namespace opdiff {

struct SweepOptions {
  std::chrono::duration<double> time{};  // 0 is no sweep.
  uint32_t seed = 0;
};

struct ProbeOptions {
  Depth depth = Depth::screened;
  int threads = 0;
  SweepOptions sweep;
  bool is_replay = false;  // Then every op goes to the run's device, whichever backend it was recorded on.
  ProgressListener listener;
};

// For the last of the results' runs, whose findings start at `first_finding`. The rig's ggml must be that run's.
void run_probes(const Sample& sample, Rig& rig, const ProbeOptions& options, size_t first_finding, Results& results);

// The one probe that needs no device.
void check_order(const Sample& sample, Results& results);

// The device whose backend has this name, among those of a run on `device`.
std::string device_of(const std::string& backend, const Device& device);

}  // namespace opdiff
