#include "engines/replay_run.h"

#include "engines/engine_process.h"
#include "engines/engine_stream.h"

namespace opdiff {

std::unique_ptr<OpStream> ReplayEngine::replay(const ReplayJob& job) {
  if (!engine_ || !engine_->is_idle())
    engine_ = std::make_shared<EngineProcess>("opdiff-ggml-engine", job.device, timeout_);
  engine_->send(job);
  return std::make_unique<EngineStream>(engine_);
}

}  // namespace opdiff
