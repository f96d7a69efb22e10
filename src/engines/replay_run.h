#pragma once

#include <chrono>
#include <memory>

#include "engines/job.h"

namespace opdiff {

class EngineProcess;

// Replays recordings on one device, one after another, in an engine that is kept for as long as it is healthy.
class ReplayEngine {
 public:
  explicit ReplayEngine(std::chrono::milliseconds timeout) : timeout_(timeout) {}

  // The last stream must be gone. Throws Stopped, or Error for bad input.
  std::unique_ptr<OpStream> replay(const ReplayJob& job);

 private:
  std::chrono::milliseconds timeout_;
  std::shared_ptr<EngineProcess> engine_;
};

}  // namespace opdiff
