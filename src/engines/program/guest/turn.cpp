#include "engines/program/guest/turn.h"

#include <sys/mman.h>

#include <cstdio>
#include <cstdlib>
#include <utility>

#include "base/error.h"
#include "engines/ggml/about.h"
#include "engines/program/guest/witness.h"

namespace opdiff {
namespace {

struct Turn {
  Capture& capture;
  Witness& witness;
  int step;
  std::string incomplete;
};

thread_local Turn* current_turn = nullptr;
thread_local bool is_inside_ggml = false;

template <typename Value>
class Assigned {
 public:
  Assigned(Value& variable, Value value) : variable_(variable), old_(std::exchange(variable, value)) {}
  Assigned(const Assigned&) = delete;
  ~Assigned() { variable_ = old_; }

 private:
  Value& variable_;
  Value old_;
};

// A program that went on would compute unwatched, or long after opdiff was stopped.
[[noreturn]] void end_program(const Error& error) {
  std::fprintf(stderr, "opdiff: %s\n", error.what());
  std::_Exit(EXIT_FAILURE);
}

ProgramJob wait_for_job(Channel& channel, SharedFiles& files) {
  channel = Channel(call_opdiff(files));
  std::optional<records::Record> job = channel.receive();
  if (!job) throw Error("the program cannot reach opdiff, which has gone");
  return std::get<ProgramJob>(std::move(*job));
}

// Mapped once, since each new mapping faults its pages in again, and never unmapped, since graphs may run during exit.
const Mapping& shared_memory(const SharedFiles& files) {
  static const Mapping& mapping = *new Mapping(Mapping::shared(files.memory.get()));
  madvise(mapping.bytes().data(), mapping.bytes().size(), MADV_DONTDUMP);  // A core dump would walk all of it.
  return mapping;
}

records::Loaded describe(ggml_backend_t backend) {
  ggml_backend_dev_t device = backend != nullptr ? ggml_backend_get_device(backend) : nullptr;
  const Device unlisted = backend != nullptr ? Device{ggml_backend_name(backend), "gpu"} : Device{"CPU", "cpu"};
  return {.info = {.device = device != nullptr ? as_ggml_describes(device) : unlisted, .library = library_version()}};
}

ggml_status watch(Turn& turn, Nodes nodes, const Compute& compute) try {
  turn.capture.begin_graph(nodes, turn.step);
  const ggml_status status = compute(&turn.capture);
  const bool is_failure = status != GGML_STATUS_SUCCESS && status != GGML_STATUS_ABORTED;
  if (turn.capture.is_inside_op()) {
    if (is_failure && status != GGML_STATUS_ALLOC_FAILED) turn.witness.give_up(ggml_status_to_string(status));
    turn.capture.cancel_op();
  }
  if (is_failure) turn.incomplete = "step " + std::to_string(turn.step) + " failed: " + ggml_status_to_string(status);
  return status;
} catch (const std::exception& error) {
  if (turn.capture.is_inside_op()) turn.witness.give_up(error.what());
  throw;
} catch (...) {
  if (turn.capture.is_inside_op()) turn.witness.give_up("it threw an exception");
  throw;
}

}  // namespace

ggml_status compute_in_turn(Nodes nodes, ggml_backend_t backend, const Compute& compute) try {
  if (is_inside_ggml) return compute(nullptr);
  const Assigned inside(is_inside_ggml, true);
  if (current_turn != nullptr) return watch(*current_turn, nodes, compute);

  SharedFiles files;
  Channel channel{Descriptor()};
  const ProgramJob job = wait_for_job(channel, files);
  channel.send(describe(backend));
  if (!job.is_wanted) {
    channel.send(Finished{});
    return compute(nullptr);
  }

  std::optional<Witness> witness(std::in_place, files, shared_memory(files));
  const std::vector<GgufFile> no_files;
  Capture capture(channel, shared_memory(files), no_files, job.known_ops,
                  {&uploads(), [&](bool is_inside) { witness->set_inside_op(is_inside); }});
  Turn turn{capture, *witness, job.step};
  const Assigned current(current_turn, &turn);
  const ggml_status status = watch(turn, nodes, compute);
  witness.reset();  // Another thread's turn may begin at once.
  channel.send(Finished{turn.incomplete});
  return status;
} catch (const Error& error) {
  end_program(error);
}

bool call_program(const std::function<bool()>& callback) {
  const Assigned outside(is_inside_ggml, false);
  return callback();
}

void refuse(const std::string& reason) try {
  if (current_turn != nullptr) {
    current_turn->incomplete = reason;
    return;
  }
  SharedFiles files;
  Channel channel{Descriptor()};
  wait_for_job(channel, files);
  channel.send(records::Refusal{reason});
} catch (const Error& error) {
  end_program(error);
}

Uploads& uploads() {
  static Uploads& kept = *new Uploads;  // Programs free buffers during exit.
  return kept;
}

}  // namespace opdiff
