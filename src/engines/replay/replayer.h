#pragma once

#include "engines/ggml/capture.h"
#include "engines/replay/device_memory.h"

namespace opdiff {

// Runs a recording's ops on one backend, and sends what they read and wrote.
class Replayer {
 public:
  // `cpu` serves for ops that have no reference kernel.
  Replayer(ggml_backend_t backend, ggml_backend_t cpu, Channel& channel, Capture& capture,
           std::set<std::string> avoided)
      : backend_(backend), cpu_(cpu), channel_(channel), capture_(capture), avoided_(std::move(avoided)) {}

  // These return why the recording is incomplete, or nothing.
  std::string run_ops_alone(OpStream& recording);
  // `lookahead` is the same recording again. It tells each graph's layout before the graph runs.
  std::string run_graphs(OpStream& recording, OpStream& lookahead);

 private:
  void run(Op op, DeviceMemory& memory, bool is_alone);
  void skip(const Op& op, const std::string& reason);

  ggml_backend_t backend_;
  ggml_backend_t cpu_;
  Channel& channel_;
  Capture& capture_;
  std::set<std::string> avoided_;
};

}  // namespace opdiff
