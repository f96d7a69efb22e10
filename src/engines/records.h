// What passes between opdiff and an engine.
//
// The engine is a child process, since backends abort and drivers hang. Small records travel on a socket. Tensor bytes
// do not: they lie in shared memory or in the model's files. The engine runs ahead of the judge until it has filled
// a fixed window of that memory, and then waits to reuse it, so memory follows the largest op.
#pragma once

#include <functional>
#include <variant>

#include "engines/job.h"
#include "graph/op_stream.h"

namespace opdiff::records {

// A tensor, by the place of its bytes.
struct Placed {
  static constexpr int shared_memory = -1;
  static constexpr int nowhere = -2;  // Its bytes could not be read.

  std::string type;  // Empty for an absent tensor.
  Dims shape{};
  Dims strides{};
  int file = shared_memory;
  int64_t offset = 0;
  Home home;
};

struct ListDevices {};

// Answers WindowFull and Logits: all tensors before them have been read.
struct Reply {
  int32_t next_token = 0;
};

struct WindowFull {};

// Loading is going on.
struct Alive {};

// The job cannot be done, by no fault of a backend.
struct Refusal {
  std::string message;
};

struct Loaded {
  std::vector<std::string> files;
  RunInfo info;
};

struct PlacedView {
  std::string op;
  Placed result, source;
  int64_t built_at = 0;
};

// Sent before the op runs, so that a crash has a culprit.
struct OpBegins {
  std::string op, variant, name, backend, identity;
  decltype(Op::params) params{};
  std::vector<Placed> inputs;
  Placed output_before;
  std::string unreadable;  // Why an input is missing, if one is.
  std::string group, source;
  std::vector<PlacedView> views;
  std::vector<Placed> later_reads;
  int64_t built_at = 0;
};

struct OpEnds {
  Placed output;                    // Absent if a program called the op off.
  bool cpu_result_follows = false;  // As one more OpEnds, whose output is absent if the CPU cannot run the op.
  std::vector<Stray> stray;         // At most one.
};

// Ends a step. Absent for a model that predicts no tokens.
struct Logits {
  Placed values;
};

// Gives a device some ops to keep for trials. Their tensors lie in the shared memory, below `used_bytes`.
struct Mount {
  std::string device;
  std::vector<OpBegins> ops;
  int64_t used_bytes = 0;
};

struct Mounted {
  std::string backend;
  std::vector<std::string> refusals;  // For each op, why it cannot run, or nothing.
};

struct TrialDone {
  std::vector<std::vector<Placed>> inputs;
  std::vector<Placed> outputs;
  std::vector<Stray> stray;  // At most one.
};

// Asks in which order the backend would run the mounted ops, and holds the answer.
struct Order {
  std::vector<int> indices;
};

// A message of an engine that has a protocol of its own.
struct Parcel {
  std::string bytes;
};

using Record =
    std::variant<LlamaJob, ReplayJob, ProgramJob, ListDevices, Reply, WindowFull, Devices, Alive, Refusal, Loaded,
                 GraphBegins, OpBegins, OpEnds, Logits, Finished, Mount, Mounted, Trial, TrialDone, Order, Parcel>;

// Whether the engine sends nothing more until its next request.
bool ends_request(const Record& record);

// Each of these is the other's inverse. `place` and `locate` deal with the tensors' bytes.
OpBegins to_record(const Op& op, const std::function<Placed(const Tensor&, const Home&)>& place);
Op from_record(OpBegins record, const std::function<Tensor(const Placed&)>& locate);

// The tensor's layout, with its bytes nowhere.
Placed layout_of(const Tensor& tensor, const Home& home = {});
// Throws Error unless its bytes lie in `memory` or nowhere.
Tensor tensor_in(const Mapping& memory, const Placed& placed);

std::vector<uint8_t> encode(const Record& record);
Record decode(const std::vector<uint8_t>& bytes);

}  // namespace opdiff::records
