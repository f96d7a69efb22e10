// What a check found. Its size follows the kinds of op and fault, not the length of the run.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "engines/job.h"
#include "graph/fragment.h"
#include "judge/headroom.h"
#include "reference/arithmetic.h"
#include "tensor/tensor.h"

namespace opdiff {

namespace onnx {
struct Piece;
}

enum class Verdict { pass, fail, inconclusive };

enum class FaultKind {
  wrong_value,
  non_finite,
  crash,
  hang,
  fusion,
  stray_write,
  uninitialised_read,
  flaky,
  wrong_shape,
  lost_accuracy
};

struct WorstElement {
  std::vector<int64_t> index;
  double actual = 0;
  double expected = 0;
  double tolerance = 0;
  std::string actual_digits, expected_digits;  // Of integers that a double may not hold.
};

struct Reproducer {
  std::string path;  // Empty if none was written.
  int64_t bytes = 0;
  bool is_confirmed = false;  // Replaying this very file showed the fault.
  bool is_anonymous = false;  // It holds none of the subject's values or names.
  std::string program;        // The path of the same case as C++, if it was asked for.
  std::string remark;         // Why any of these falls short.
  std::string model;          // The path of the same case as an ONNX model, beside its test data.
  std::string options;        // What a replay needs beside the device.
};

// What the wrong values look like, coarsely. Different looks in one kind of op are different bugs.
enum class Symptom { other, unwritten, gain, misordered };

struct NamedOp {
  std::string op, variant, name, signature, group, source;
};

struct Rate {
  int failures = 0;
  int runs = 0;
};

// What makes a fault of ONNX Runtime's optimiser go away.
struct Cure {
  std::vector<std::string> passes;  // To be switched off together. Empty if no passes will do.
  bool shows_unoptimised = false;
};

// One bug, described by its first occurrence.
struct Finding {
  FaultKind kind = FaultKind::wrong_value;
  std::string backend;  // The one that really ran the op.
  int step = 0;
  std::string op, variant, name;  // Empty if a backend stopped between ops.
  std::string signature;
  std::vector<NamedOp> members;  // If the fault needs several ops, all of them. The fields above are of the first.
  std::string where;             // Which elements are wrong.
  std::string look;              // What they look like, or how the backend stopped.
  int64_t wrong_elements = 0;
  std::optional<WorstElement> worst;
  std::optional<Arithmetic> arithmetic;
  bool is_backends_fault = true;  // False where exact arithmetic gives the same NaN or Inf.

  Symptom symptom = Symptom::other;
  std::string group, source;
  int64_t run = 0;  // Its place in Results::runs.
  bool steps_are_tokens = true;
  std::optional<Rate> rate;  // Of a flaky one.
  std::string variation;     // What a sweep changed to reach it.
  bool is_right_alone = false;
  std::optional<Cure> cure;

  Fragment evidence;
  std::shared_ptr<const onnx::Piece> piece;  // The evidence as a model, if it takes a graph to show the fault.
  int wrong_op = 0;                          // In the evidence: the one that `worst` is about.
  uint8_t fill = 0;                          // What unused memory held.
  int threads = 0;
  Reproducer reproducer;

  int64_t occurrences = 1;
  bool in_prompt = false;
  bool in_decode = false;
  std::set<std::string> first_input_types;

  std::vector<NamedOp> ops() const;
  bool is_same_bug(const Finding& other) const;
};

// Ops of one kind that were not judged for one reason.
struct Gap {
  std::string backend, op, reason;
  std::string first_name;
  int64_t count = 0;
};

// How far a tensor is from the same tensor of the other device's run, at the step where it is furthest.
struct TensorDrift {
  std::string op, name;
  int step = 0;
  double nmse = 0;
  double cosine = 1;
  std::string local_verdict;
};

struct LogitsDrift {
  int step = 0;
  double kl_divergence = 0;  // Of this device's distribution from the other's, in nats.
  int32_t top_token = 0;
  int32_t other_top_token = 0;
};

struct Drift {
  std::string against;
  std::vector<TensorDrift> tensors;  // In the order of the run: the prompt's, then the decode steps'.
  std::vector<LogitsDrift> logits;
  int64_t unmatched = 0;  // Ops that the other run does not have.
  std::string stopped;    // Why the other run ended early, if it did.
};

struct ProbeCounts {
  int64_t ops = 0;                              // Run alone, among guard bytes and over poison.
  int64_t uncut_ops = 0;                        // Run together.
  std::map<std::string, int64_t> fused_groups;  // Right, though they round differently from their ops alone.
  std::set<std::string> skipped;                // What was judged, and could not be probed.
  int64_t sweep_cases = 0;
  int64_t sweep_done = 0;  // Before the time was up.
  int64_t sweep_ran = 0;   // The rest are no valid ops, or the device lacks them.
};

// The check of an ONNX graph as it really runs.
struct OptimisedRun {
  // How the whole model's outputs stand to those of its judged parts, at the worst step.
  enum class Outputs { not_compared, identical, within_rounding, unsettled };

  std::string level;
  int64_t groups = 0;
  Outputs outputs = Outputs::not_compared;
};

struct DeviceRun {
  RunInfo info;
  std::string mode;  // For a recording: how its ops were run.
  bool was_stopped = false;
  int64_t ops = 0;
  int64_t judged = 0;
  int64_t right = 0;
  // The number of right ops, by backend, op and the tightest arithmetic that fits.
  std::map<std::string, std::map<std::string, std::map<Arithmetic, int64_t>>> arithmetic;
  std::map<std::string, int64_t> ops_by_backend;
  std::vector<Gap> gaps;
  std::optional<Drift> drift;
  Headroom headroom;
  std::optional<ProbeCounts> probes;
  std::string not_probed;  // Why, for a run on a device.
  std::optional<OptimisedRun> optimised;
  std::string not_optimised;  // Why.
};

struct Results {
  std::string subject;
  std::vector<DeviceRun> runs;
  std::vector<Finding> findings;       // Earliest first.
  std::vector<std::string> unchecked;  // Whatever else keeps this from being a pass.

  Verdict verdict() const;
  void note_unchecked(const std::string& reason);
  int64_t total(int64_t DeviceRun::* count) const;
  // Returns the finding if it is new. A repeat of a known bug folds into that bug's finding instead.
  Finding* add(Finding finding, bool is_second_look = false);
};

}  // namespace opdiff
