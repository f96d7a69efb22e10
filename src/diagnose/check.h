#pragma once

#include <chrono>

#include "diagnose/results.h"
#include "diagnose/run_check.h"

namespace opdiff {

struct CheckRequest {
  LlamaJob job;                      // Its device is set for each run.
  std::vector<std::string> devices;  // Empty means all.
  std::string against;
  Depth depth = Depth::screened;
  std::chrono::milliseconds timeout{};
};

// Runs a GGUF model on each device and judges every op. Throws Error for bad input.
Results check_model(const CheckRequest& request, const ProgressListener& listener);

}  // namespace opdiff
