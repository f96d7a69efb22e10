#include "diagnose/run_check.h"

#include <algorithm>

#include "diagnose/symptoms.h"
#include "formats/trace_writer.h"
#include "judge/against_cpu.h"
#include "reference/ggml/rules.h"

namespace opdiff {
namespace {

using enum Judgement::Outcome;

class RunCheck {
 public:
  RunCheck(OpStream& run, const RunOptions& options, Results& results, DeviceRun& summary)
      : run_(run), options_(options), results_(results), summary_(summary), judge_(options.depth) {}

  void check() try {
    SecondRun* second = options_.second;
    for (Progress progress{summary_.info.device.name, &summary_.info};;) {
      const OpStream::Event event = run_.next();
      if (const auto* ran = std::get_if<OpRan>(&event)) {
        // After a fault, the values are no longer the model's.
        if (ran->unreadable.empty() && summary_.right == summary_.judged) summary_.headroom.watch(ran->op);
        const std::string_view verdict = count(ran->op, judge(*ran));
        if (second != nullptr) second->follow(*ran, verdict);
      } else if (const auto* graph = std::get_if<GraphBegins>(&event)) {
        step_ = graph->step;
        if (second != nullptr) second->follow(*graph);
      } else if (const auto* end = std::get_if<StepEnds>(&event)) {
        const int32_t token = top_token(end->logits);
        run_.choose_token(token);
        if (second != nullptr) second->follow(*end, token);
      } else {
        return finish(std::get<Finished>(event).incomplete);
      }
      progress.advance(event);
      progress.faults = std::ssize(results_.findings);
      if (options_.listener) options_.listener(progress);
    }
  } catch (const Stopped& stop) {
    count_stop(stop);
  }

 private:
  Judgement judge(const OpRan& ran) {
    const Op& op = ran.op;
    if (!ran.unreadable.empty()) return {not_judged, {}, ran.unreadable};
    const Rule* rule = find_ggml_rule(op);
    if (rule == nullptr) {
      return ran.on_cpu ? judge_against_cpu(op, ran.on_cpu) : Judgement{not_judged, {}, "it has no reference kernel"};
    }
    Judgement judgement = judge_.judge(op, *rule);
    if (judgement.outcome == unrepresentable && summary_.right < summary_.judged) {
      return {not_judged, {}, "it overflows on values that come after an earlier fault"};
    }
    return judgement;
  }

  std::string_view count(const Op& op, const Judgement& judgement) {
    const std::string op_name = full_op_name(op);
    last_op_ = op_name + " " + op.name;
    ++summary_.ops;
    ++summary_.ops_by_backend[op.backend];
    if (judgement.outcome == not_judged) {
      auto gap = std::ranges::find_if(summary_.gaps, [&](const Gap& known) {
        return known.backend == op.backend && known.op == op_name && known.reason == judgement.reason;
      });
      if (gap == summary_.gaps.end()) gap = summary_.gaps.insert(gap, {op.backend, op_name, judgement.reason, op.name});
      ++gap->count;
      return "not judged";
    }
    ++summary_.judged;
    if (judgement.outcome != right) {
      if (Finding* added = add(describe_fault(op, judgement))) added->evidence = trace_of_op(op, run_.info());
      return "wrong";
    }
    ++summary_.right;
    ++summary_.arithmetic[op.backend][op_name][judgement.arithmetic];
    return "right";
  }

  Finding* add(Finding finding) {
    finding.steps_are_tokens = summary_.info.prompt_tokens > 0;
    finding.run = std::ssize(results_.runs) - 1;
    return results_.add(std::move(finding), options_.is_second_look);
  }

  void finish(const std::string& incomplete) {
    const std::string& filter = summary_.info.filter;
    const std::string reason = !incomplete.empty() ? incomplete
                               : summary_.ops > 0  ? ""
                               : filter.empty()    ? "there was no op to judge"
                                                   : "no op matches " + filter;
    if (!reason.empty() && !std::ranges::contains(results_.unchecked, reason)) results_.unchecked.push_back(reason);
  }

  void count_stop(const Stopped& stop) {
    summary_.was_stopped = true;
    const std::string& device = summary_.info.device.name;
    if (stop.cause == Stopped::Cause::killed) return finish(device + " did not finish: " + stop.what());
    const std::optional<Op>& op = run_.running();
    Finding finding = op ? finding_at(*op, fault_kind(stop)) : Finding{fault_kind(stop), device, step_};
    finding.look = stop.what();
    if (op) {
      finding.evidence = trace_of_op(*op, run_.info(), stop);
      ++summary_.ops;
      ++summary_.judged;
      ++summary_.ops_by_backend[op->backend];
    } else {
      finding.where = last_op_.empty() ? "before the first op" : "between ops, after " + last_op_;
    }
    add(std::move(finding));
  }

  OpStream& run_;
  const RunOptions& options_;
  Results& results_;
  DeviceRun& summary_;
  Judge judge_;
  std::string last_op_;
  int step_ = 0;
};

}  // namespace

DeviceRun& check_run(OpStream& run, const RunOptions& options, Results& results) {
  DeviceRun& summary = results.runs.emplace_back(run.info());
  RunCheck(run, options, results, summary).check();
  if (options.second != nullptr) summary.drift = options.second->drift();
  return summary;
}

}  // namespace opdiff
