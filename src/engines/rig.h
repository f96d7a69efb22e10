#pragma once

#include <chrono>

#include "engines/job.h"
#include "graph/fragment.h"

namespace opdiff {

class EngineProcess;

// The tensors are valid until the rig's next call.
struct TrialResult {
  std::vector<decltype(Op::inputs)> inputs;  // Only if the trial asked for all.
  std::vector<Tensor> outputs;  // For each op of the trial. Absent if none of it is visible, and 0 where it is not.
  std::optional<Stray> stray;
};

// Runs recorded ops on a device, in an engine that is kept for as long as it is healthy and started again when not.
// Calls throw Stopped if the backend crashes or hangs, and Error for bad input or a lack of room.
class Rig {
 public:
  // The engine makes `device` visible, and can also use the CPU and its accelerators.
  Rig(std::string device, std::chrono::milliseconds timeout) : device_(std::move(device)), timeout_(timeout) {}

  // The last stream must be gone.
  std::unique_ptr<OpStream> replay(const ReplayJob& job);

  // Makes these the ops of the trials that follow, and returns for each why the device cannot run it, or nothing.
  std::vector<std::string> mount(Fragment fragment, const std::string& device);
  void remount(Fragment fragment) { mount(std::move(fragment), std::string(mounted_on_)); }
  // Their backend is now the device's.
  const Fragment& mounted() const { return fragment_; }
  TrialResult run(const Trial& trial);
  // The order in which the backend's optimiser would have the ops run.
  std::vector<int> order();

  void set_timeout(std::chrono::milliseconds timeout);
  std::chrono::milliseconds timeout() const { return timeout_; }

 private:
  bool restart_if_stopped();
  std::vector<std::string> send_ops();

  std::string device_;
  std::chrono::milliseconds timeout_;
  std::shared_ptr<EngineProcess> engine_;
  Fragment fragment_;
  std::string mounted_on_;
};

}  // namespace opdiff
