#include "diagnose/run_check.h"

#include <algorithm>

#include "base/error.h"
#include "diagnose/symptoms.h"
#include "judge/against_cpu.h"
#include "reference/ggml/rules.h"

namespace opdiff {

using enum Judgement::Outcome;

RunCheck::RunCheck(LlamaRun& run, Depth depth, Results& results, DeviceRun& summary, const ProgressListener& listener)
    : run_(run), results_(results), summary_(summary), listener_(listener), judge_(depth) {}

void RunCheck::check(SecondRun* second) try {
  Progress progress{.device = summary_.device.name, .decode_steps = summary_.decode_steps};
  for (;;) {
    const LlamaRun::Event event = run_.next();
    if (const auto* ran = std::get_if<LlamaRun::OpRan>(&event)) {
      const std::string_view verdict = count(ran->op, judge(*ran));
      if (second != nullptr) second->follow(*ran, verdict);
      ++progress.done;
    } else if (const auto* graph = std::get_if<records::GraphBegins>(&event)) {
      if (second != nullptr) second->follow(*graph);
      progress.step = graph->step;
      progress.done = 0;
      progress.total = std::ssize(graph->identities);
    } else if (const auto* end = std::get_if<LlamaRun::StepEnds>(&event)) {
      const int32_t token = top_token(end->logits);
      run_.choose_token(token);
      if (second != nullptr) second->follow(*end, token);
    } else {
      return;
    }
    progress.faults = std::ssize(results_.findings);
    listener_(progress);
  }
} catch (const EngineStopped& stop) {
  count_stop(stop);
} catch (const Error& error) {
  if (summary_.ops == 0) throw;
  results_.unchecked.push_back(summary_.device.name + " did not finish: " + error.what());
}

Judgement RunCheck::judge(const LlamaRun::OpRan& ran) {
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

std::string_view RunCheck::count(const Op& op, const Judgement& judgement) {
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
    results_.add(describe_fault(op, judgement));
    return "wrong";
  }
  ++summary_.right;
  ++summary_.arithmetic[op.backend][op_name][judgement.arithmetic];
  return "right";
}

void RunCheck::count_stop(const EngineStopped& stop) {
  const std::string& device = summary_.device.name;
  if (stop.cause == EngineStopped::Cause::killed) {
    results_.unchecked.push_back(device + " did not finish: " + stop.what());
    return;
  }
  const FaultKind kind = stop.cause == EngineStopped::Cause::hang ? FaultKind::hang : FaultKind::crash;
  Finding finding{kind, device, run_.step()};
  if (const std::optional<Op>& op = run_.running()) {
    finding = finding_at(*op, kind);
    ++summary_.ops;
    ++summary_.judged;
    ++summary_.ops_by_backend[op->backend];
  } else {
    finding.where = last_op_.empty() ? "before the first op" : "between ops, after " + last_op_;
  }
  finding.look = stop.what();
  results_.add(std::move(finding));
}

}  // namespace opdiff
