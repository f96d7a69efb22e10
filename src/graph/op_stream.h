// The one stream that flows from whatever runs ops, or remembers them, to the judge or a trace file.
#pragma once

#include <optional>
#include <stdexcept>
#include <variant>
#include <vector>

#include "base/mapping.h"
#include "graph/op.h"

namespace opdiff {

struct Device {
  std::string name;
  std::string kind;  // "cpu", "gpu" or "accelerator". An accelerator takes ops from the CPU, and has no run of its own.
  std::string description;
  std::string driver;
  std::string setup;  // Equal in two processes if the same library serves it, under the same variables.
};

struct RunInfo {
  std::string subject;  // The model, program or trace.
  Device device;
  std::string library;
  int prompt_tokens = 0;  // If positive, step 0 is the prompt. Otherwise each graph is a step.
  int decode_steps = 0;
  std::string filter;         // If not empty, the options that left some ops out.
  int threads = 0;            // If positive, a replay uses this many.
  bool needs_replay = false;  // It is the reproducer of a fault that its values do not show.
};

struct GraphBegins {
  int step = 0;
  std::vector<std::string> identities;  // Of the ops that follow, in any order. Empty if they are not known.
};

struct OpRan {
  Op op;
  std::string identity;    // The same for this op in another device's run of the same step.
  std::string unreadable;  // Why the op cannot be judged, if it cannot. Some of its tensors then have no data.
  Tensor on_cpu;           // The CPU backend's result for the same inputs, if the op has no reference kernel.
  std::optional<Stray> stray;
};

struct StepEnds {
  Tensor logits;  // Absent for a model that predicts no tokens.
};

struct Finished {
  std::string incomplete;  // Why the stream ends early, if it does, by no fault of a backend.
};

// A backend ended the run. The message says how, with its last words.
struct Stopped : std::runtime_error {
  enum class Cause { crash, hang, killed };

  Stopped(Cause why, const std::string& message) : std::runtime_error(message), cause(why) {}
  Cause cause;
};

// Each graph gives a GraphBegins and its ops. A model's run also gives a StepEnds after each step.
class OpStream {
 public:
  using Event = std::variant<GraphBegins, OpRan, StepEnds, Finished>;

  virtual ~OpStream() = default;
  virtual const RunInfo& info() const = 0;
  // An event's tensors are valid until the next call. Throws Stopped, or Error for bad input.
  virtual Event next() = 0;
  // After Stopped: the op that began and did not end, if any. Its output has a shape but may have no data.
  virtual const std::optional<Op>& running() const = 0;
  // Tensors that lie in these stay valid for as long as a copy of the mapping exists.
  virtual std::vector<Mapping> files() const { return {}; }
  // After a StepEnds.
  virtual void choose_token(int32_t /*token*/) {}
};

int32_t top_token(const Tensor& logits);

}  // namespace opdiff
