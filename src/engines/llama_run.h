#pragma once

#include "engines/engine_process.h"

namespace opdiff {

// Asks an engine what it can run on.
Devices list_devices();

// A GGUF model running in an engine, read one event at a time.
//
// The constructor returns once the model is loaded. Each step then gives, for each of its graphs, a GraphBegins and
// that graph's ops, and then a StepEnds. An event's tensors are valid until the next call of `next`.
// Any call can throw EngineStopped or Error.
class LlamaRun {
 public:
  struct OpRan {
    Op op;
    std::string identity;    // The same for this op in another device's run of the same step.
    std::string unreadable;  // Why an input is missing, if one is.
    Tensor on_cpu;           // The CPU backend's result for the same inputs, if the op is not a known one.
  };
  struct StepEnds {
    Tensor logits;  // Absent for a model that predicts no tokens.
  };
  using Event = std::variant<records::GraphBegins, OpRan, StepEnds, records::Finished>;

  LlamaRun(const LlamaJob& job, std::chrono::milliseconds timeout);

  const records::Loaded& loaded() const { return loaded_; }
  Event next();

  // After a StepEnds.
  void choose_token(int32_t token) { reply_ = records::Reply{.next_token = token}; }

  int step() const { return step_; }
  // The op that has begun and not ended. Its output holds what was there before.
  const std::optional<Op>& running() const { return running_; }

 private:
  Tensor locate(const records::Placed& placed) const;

  EngineProcess engine_;
  records::Loaded loaded_;
  std::vector<Mapping> files_;
  std::optional<records::Reply> reply_;
  std::optional<Op> running_;
  int step_ = 0;
};

}  // namespace opdiff
