#include "diagnose/run_check.h"

#include <algorithm>
#include <utility>

#include "diagnose/onnx/symptoms.h"
#include "diagnose/reshape/forms.h"
#include "diagnose/symptoms.h"
#include "judge/against_cpu.h"
#include "reference/ggml/rules.h"

namespace opdiff {
namespace {

using enum Judgement::Outcome;

// Any backend may stop on one.
bool has_impossible_index(const Op& op) try {
  const Rule* rule = op.call ? nullptr : find_ggml_rule(op);
  const bool has_values =
      std::ranges::all_of(op.inputs, [](const Tensor& input) { return !input || input.data != nullptr; });
  if (rule != nullptr && has_values && form_of(op).value_or(Form()).choice) rule->plan(op, rule->allowed.front());
  return false;
} catch (const NoReference&) {
  return true;
}

class RunCheck {
 public:
  RunCheck(std::unique_ptr<OpStream> run, const RunOptions& options, Results& results, DeviceRun& summary)
      : run_(std::move(run)),
        options_(options),
        results_(results),
        summary_(summary),
        judge_(options.depth),
        node_judge_(options.depth) {}

  void check() {
    for (;;) {
      try {
        if (options_.sampler != nullptr) options_.sampler->add_files(run_->files());
        return judge_events();
      } catch (const Stopped& stop) {
        count_stop(stop);
        if (stop.cause == Stopped::Cause::killed) return;
        if (!restart())
          return finish("the run on " + summary_.info.device.name + " stopped early, so its later ops were not judged");
      }
    }
  }

 private:
  void judge_events() {
    int64_t events = 0;
    for (Progress progress{summary_.info.device.name, &summary_.info};;) {
      const OpStream::Event event = run_->next();
      if (const auto* end = std::get_if<Finished>(&event)) return finish(end->incomplete);
      if (const auto* end = std::get_if<StepEnds>(&event)) run_->choose_token(top_token(end->logits));
      if (++events > events_done_) {
        take(event);
        ++events_done_;
      }
      progress.advance(event);
      progress.faults = std::ssize(results_.findings);
      if (options_.listener) options_.listener(progress);
    }
  }

  void take(const OpStream::Event& event) {
    SecondRun* second = options_.second;
    if (const auto* ran = std::get_if<OpRan>(&event)) {
      // The op that stopped the last run has been counted.
      if (std::exchange(is_resuming_, false) && ran->unreadable == avoided_reason) return;
      // After a fault, the values are no longer the model's.
      if (ran->unreadable.empty() && summary_.right == summary_.judged) summary_.headroom.watch(ran->op);
      const onnx::NodeJudgement judgement = judge(*ran);
      const std::string_view verdict = count(*ran, judgement);
      const bool is_sound = judgement.outcome == right && !ran->stray && judgement.arithmetic != Arithmetic::like_cpu;
      if (options_.sampler != nullptr && !ran->op.call)
        options_.sampler->add(ran->op, is_sound ? Sampler::Worth::right : Sampler::Worth::none);
      if (second != nullptr) second->follow(*ran, verdict);
    } else if (const auto* graph = std::get_if<GraphBegins>(&event)) {
      step_ = graph->step;
      if (options_.sampler != nullptr) options_.sampler->end_graph();
      if (second != nullptr) second->follow(*graph);
    } else if (second != nullptr) {
      const auto& end = std::get<StepEnds>(event);
      second->follow(end, top_token(end.logits));
    }
  }

  bool restart() {
    constexpr size_t most_restarts = 8;
    const std::optional<Op>& op = run_->running();
    if (!options_.restart || !op || avoided_.size() == most_restarts || !avoided_.insert(kernel_of(*op)).second)
      return false;
    run_.reset();
    try {
      run_ = options_.restart(avoided_);
    } catch (const std::runtime_error& error) {
      finish(summary_.info.device.name + " could not go on: " + error.what());
      return false;
    }
    return is_resuming_ = true;
  }

  Judgement judge_ggml(const OpRan& ran) {
    if (const Rule* rule = find_ggml_rule(ran.op)) return judge_.judge(ran.op, *rule);
    return ran.on_cpu ? judge_against_cpu(ran.op, ran.on_cpu) : Judgement{not_judged, {}, "it has no reference kernel"};
  }

  onnx::NodeJudgement judge(const OpRan& ran) {
    if (!ran.unreadable.empty()) return {{not_judged, {}, ran.unreadable}};
    onnx::NodeJudgement judgement =
        ran.op.call ? node_judge_.judge(*ran.op.call, ran.op.backend) : onnx::NodeJudgement{judge_ggml(ran)};
    if (judgement.outcome == unrepresentable && summary_.right < summary_.judged) {
      return {{not_judged, {}, "it overflows on values that come after an earlier fault"}};
    }
    return judgement;
  }

  std::string_view count(const OpRan& ran, const onnx::NodeJudgement& judgement) {
    const Op& op = ran.op;
    const std::string op_name = full_op_name(op);
    last_op_ = op_name + " " + op.name;
    ++summary_.ops;
    ++summary_.ops_by_backend[op.backend];
    if (judgement.outcome == not_judged && !ran.stray) {
      auto gap = std::ranges::find_if(summary_.gaps, [&](const Gap& known) {
        return known.backend == op.backend && known.op == op_name && known.reason == judgement.reason;
      });
      if (gap == summary_.gaps.end()) gap = summary_.gaps.insert(gap, {op.backend, op_name, judgement.reason, op.name});
      ++gap->count;
      return "not judged";
    }
    ++summary_.judged;
    if (judgement.outcome != right || ran.stray) {
      Finding* added = add(ran.stray ? describe_stray(op, *ran.stray)
                           : op.call ? onnx::describe_node_fault(op, judgement)
                                     : describe_fault(op, judgement));
      if (added != nullptr && ran.unreadable.empty()) added->evidence = Fragment::of(op);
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
    if (!reason.empty()) results_.note_unchecked(reason);
  }

  void count_stop(const Stopped& stop) {
    summary_.was_stopped = true;
    const std::string& device = summary_.info.device.name;
    if (stop.cause == Stopped::Cause::killed) return finish(device + " did not finish: " + stop.what());
    const std::optional<Op>& op = run_->running();
    if (op && has_impossible_index(*op)) {
      count({.op = *op}, {not_judged, {}, "the backend stopped on an index that is out of range"});
      return;
    }
    Finding finding = op ? finding_at(*op, fault_kind(stop)) : Finding{fault_kind(stop), device, step_};
    finding.look = stop.what();
    if (op) {
      finding.evidence = Fragment::of(*op);
      finding.evidence.ops.front().output.data = nullptr;
      ++summary_.ops;
      ++summary_.judged;
      ++summary_.ops_by_backend[op->backend];
    } else {
      finding.where = last_op_.empty() ? "before the first op" : "between ops, after " + last_op_;
    }
    add(std::move(finding));
  }

  std::unique_ptr<OpStream> run_;
  const RunOptions& options_;
  Results& results_;
  DeviceRun& summary_;
  Judge judge_;
  onnx::NodeJudge node_judge_;
  std::string last_op_;
  int step_ = 0;
  std::set<std::string> avoided_;
  int64_t events_done_ = 0;
  bool is_resuming_ = false;
};

}  // namespace

DeviceRun& check_run(std::unique_ptr<OpStream> run, const RunOptions& options, Results& results) {
  DeviceRun& summary = results.runs.emplace_back(run->info());
  RunCheck(std::move(run), options, results, summary).check();
  if (options.second != nullptr) summary.drift = options.second->drift();
  return summary;
}

}  // namespace opdiff
