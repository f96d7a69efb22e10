#include "engines/llama_run.h"

#include "base/error.h"
#include "engines/engine_process.h"
#include "engines/engine_stream.h"

namespace opdiff {

Devices list_devices() {
  EngineProcess engine("opdiff-ggml-engine", "", std::chrono::minutes(2));
  engine.send(records::ListDevices{});
  try {
    return std::get<Devices>(engine.receive());
  } catch (const Stopped& stop) {
    throw Error(std::string("ggml stopped while it looked for devices: ") + stop.what());
  }
}

std::unique_ptr<OpStream> run_llama(const LlamaJob& job, std::chrono::milliseconds timeout) {
  const auto engine = std::make_shared<EngineProcess>("opdiff-llama-engine", job.device, timeout);
  engine->send(job);
  return std::make_unique<EngineStream>(engine);
}

}  // namespace opdiff
