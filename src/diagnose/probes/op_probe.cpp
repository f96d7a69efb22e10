#include "diagnose/probes/op_probe.h"

#include <algorithm>

#include "base/error.h"
#include "diagnose/symptoms.h"
#include "reference/ggml/rules.h"

namespace opdiff {
namespace {

using enum Judgement::Outcome;
using Clock = std::chrono::steady_clock;

// In every real type: zeros, NaN, and a huge number, since a maximum or a comparison swallows NaN.
constexpr std::array<uint8_t, 3> fills{0x00, 0xFF, 0x7B};

// Past this, a slow op gets no more runs than it needs for the fills.
constexpr std::chrono::seconds patience{3};

class Prober {
 public:
  Prober(Rig& rig, const OpProbe& probe)
      : rig_(rig), probe_(probe), op_(rig.mounted().ops.front()), judge_(probe.depth) {}

  std::optional<Finding> probe() {
    for (int i = 0; i < std::ssize(fills) || (i < probe_.runs && is_patient()); ++i) {
      // A new fill costs a new upload, so the repeats share one.
      const uint8_t fill = fills[std::min<size_t>(i, fills.size() - 1)];
      Outcome outcome = run(fill, i < std::ssize(fills));
      if (outcome.fault)
        return outcome.fault->kind == FaultKind::stray_write ? outcome.fault : classify(fill, std::move(outcome));
    }
    return std::nullopt;
  }

 private:
  struct Outcome {
    trace::ContentHash result{};
    std::optional<Finding> fault;
  };

  bool is_patient() const { return Clock::now() - start_ < patience; }

  Outcome run(uint8_t fill, bool watches_strays) {
    const TrialResult trial = rig_.run({.fill = fill, .threads = probe_.threads, .watches_strays = watches_strays});
    Op op = op_;
    op.output = trial.outputs.front();
    Outcome outcome{trace::content_hash(std::span(op.output.data, op.output.byte_span()))};
    if (trial.stray) {
      outcome.fault = describe_stray(op, *trial.stray);
    } else if (outcome.result != probe_.right_result && !right_results_.contains(outcome.result)) {
      outcome.fault = judge(op, fill);
      if (!outcome.fault) right_results_.insert(outcome.result);
    }
    if (!outcome.fault) return outcome;
    Finding& fault = *outcome.fault;
    fault.evidence = rig_.mounted();
    fault.evidence.keep_copy(fault.evidence.ops.front().output = op.output);
    fault.fill = fill;
    fault.threads = probe_.threads;
    return outcome;
  }

  std::optional<Finding> judge(Op op, uint8_t fill) {
    const std::vector<std::byte> before(op.output.byte_span(), std::byte{fill});
    op.output_before = {op.output.type, op.output.shape, op.output.strides, before.data()};
    const Rule* rule = find_ggml_rule(op);
    if (rule == nullptr) return std::nullopt;
    const Judgement judgement = judge_.judge(op, *rule);
    if (judgement.outcome == right || judgement.outcome == not_judged) return std::nullopt;
    return describe_fault(op, judgement);
  }

  Finding classify(uint8_t fill, Outcome first) {
    Finding fault = std::move(*first.fault);
    if (!fault.is_backends_fault) return fault;

    int failures = 1;
    int runs = 1;
    for (start_ = Clock::now(); runs < probe_.repeats && (runs < 3 || is_patient()); ++runs) {
      const Trial same{.fill = fill, .threads = probe_.threads};
      const Tensor output = rig_.run(same).outputs.front();
      if (trace::content_hash(std::span(output.data, output.byte_span())) == first.result) {
        ++failures;
        continue;
      }

      Op op = op_;
      op.output = output;
      failures += judge(op, fill).has_value();
    }
    if (failures < runs) {
      fault.kind = FaultKind::flaky;
      fault.rate = {failures, runs};
      return fault;
    }
    const Outcome other = run(fill == fills[0] ? fills[1] : fills[0], true);
    if (other.fault && other.fault->kind == FaultKind::stray_write) return *other.fault;
    const bool is_unwritten = fault.symptom == Symptom::unwritten &&
                              (other.fault ? other.fault->symptom == Symptom::unwritten : fault.worst->expected == 0);
    if (is_unwritten) {
      if (fill == fills[0] && other.fault) fault = *other.fault;  // Only poison tells a 0 that was never written.
      fault.kind = FaultKind::wrong_value;
    } else if (!other.fault) {
      fault.kind = FaultKind::uninitialised_read;
      fault.symptom = Symptom::other;
      fault.look = "it is right only while the memory outside its inputs holds harmless values";
    }
    return fault;
  }

  Rig& rig_;
  const OpProbe& probe_;
  Op op_;
  Judge judge_;
  std::set<trace::ContentHash> right_results_;
  Clock::time_point start_ = Clock::now();
};

}  // namespace

std::optional<Finding> probe_op(Rig& rig, const OpProbe& probe) try {
  return Prober(rig, probe).probe();
} catch (const Stopped& stop) {
  if (stop.cause == Stopped::Cause::killed) throw Error(stop.what());
  Finding finding = describe_stop(rig.mounted(), stop);
  finding.threads = probe.threads;
  return finding;
}

}  // namespace opdiff
