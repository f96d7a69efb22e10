#include "diagnose/onnx/graph_check.h"

#include <algorithm>
#include <format>
#include <utility>

#include "base/error.h"
#include "diagnose/onnx/blame.h"
#include "diagnose/onnx/lost_tails.h"
#include "diagnose/onnx/symptoms.h"
#include "diagnose/symptoms.h"
#include "reference/onnx/interpreter.h"

namespace opdiff::onnx {
namespace {

using enum ort::Failure;

// Later nodes could not run on a result of the wrong shape.
void mend_shapes(Call& call) try {
  const std::vector<Value> exact = compute(call);
  const auto is_alike = [](const Value& a, const Value& b) { return describe(a) == describe(b); };
  if (!std::ranges::equal(exact, call.outputs, is_alike)) call.outputs = exact;
} catch (const NoReference&) {  // NOLINT(bugprone-empty-catch): then the backend's result is all that there is.
}

}  // namespace

void GraphCheck::begin(const Piece& piece, int step) {
  const bool is_new_model = piece.model != whole_.model;
  whole_ = piece;
  step_ = step;
  draws_.clear();
  draws_in_body_ = false;
  is_sound_ = true;
  right_ops_ = run().right;
  if (!runs_optimised_) return;
  if (!run().optimised) run().optimised.emplace(ort::name_of(backend_.level()));
  declare_ = declare_as_in(whole_);
  // First, so that the engine holds the whole model only while opdiff holds none of it.
  together_ = backend_.run_together(whole_);
  if (together_->failure == load) require_loadable();
  if (is_new_model) borders_ = Borders::of(whole_, backend_.engine());
  grouper_.emplace(borders_, declare_);
  walk_start_ = std::chrono::steady_clock::now();
}

void GraphCheck::require_loadable() {
  const ort::Outcome plain = backend_.run_together(whole_, {ort::Level::none});
  if (plain.failure == load)
    throw Error(std::format("{}: {} cannot load it: {}", results_.subject, backend_.info().library, plain.message));
}

void GraphCheck::follow(Call& call) {
  const bool is_right = std::exchange(right_ops_, run().right) < run().right;
  is_sound_ &= is_right;
  if (!is_right && std::ranges::contains(results_.findings, FaultKind::wrong_shape, &Finding::kind)) mend_shapes(call);
  if (!backend_.has_optimiser()) return;
  if (meets_a_pole(call) && poles_.insert(call.node.label()).second) look_for_lost_tail(call);
  if (!runs_optimised_) return;
  if (draws_random_numbers(call)) {
    draws_in_body_ |= !call.scope.empty();
    for (size_t i = 0; i < call.node.outputs.size(); ++i) {
      if (!call.node.outputs[i].empty()) draws_[call.node.outputs[i]] = call.outputs[i];
    }
  }
  if (const std::optional<Grouper::Group> group = grouper_->add(call, is_right)) check_group(*group, call);
}

void GraphCheck::look_for_lost_tail(const Call& call) {
  std::optional<Finding> finding =
      find_lost_tail(draws_in_body_ ? whole_ : with_results_given(whole_, draws_), call, backend_);
  if (!finding) return;
  // The model was not the cause after all.
  std::erase_if(results_.findings, [&](const Finding& f) {
    return !f.is_backends_fault && f.name == call.node.label() && f.run + 1 == std::ssize(results_.runs);
  });
  add(std::move(*finding));
}

void GraphCheck::check_group(const Grouper::Group& group, Call& last) {
  const auto& [piece, results, ops] = group;
  std::vector<Value> alone;
  alone.reserve(results.size());
  for (const size_t i : results) alone.push_back(last.outputs[i]);
  ort::Outcome outcome = backend_.run_together(piece);
  // An error that the whole model does not meet comes from cutting the group out.
  if (outcome.failure != none && together_->failure == none) return;
  if (outcome.failure == load && together_->failure != load) return;
  PieceJudge judge(piece, alone);
  try {
    std::optional<PieceFault> fault = judge.judge(outcome);
    ++run().optimised->groups;
    if (!fault) {
      for (size_t i = 0; i < results.size(); ++i) last.outputs[results[i]] = std::move(outcome.outputs[i]);
      return;
    }
    if (!blamed_.contains(ops)) blamed_.emplace(ops, blame(std::move(judge), std::move(*fault), backend_, declare_));
    add(blamed_.at(ops));
  } catch (const NoReference& error) {
    results_.note_unchecked(std::format("{} could not be judged together: {}", ops, error.what()));
  }
}

void GraphCheck::end(const std::vector<Value>& outputs) {
  if (!runs_optimised_) return;
  using enum OptimisedRun::Outputs;
  OptimisedRun::Outputs& state = run().optimised->outputs;
  if (draws_in_body_) {
    state = std::max(state, random);
    return;
  }
  // The whole model gets the random numbers that the walk drew.
  const Piece whole = draws_.empty() ? whole_ : with_results_given(whole_, draws_);
  if (!draws_.empty()) together_ = backend_.run_together(whole);
  if (together_->failure == none &&
      std::ranges::equal(together_->outputs, outputs, [](const Value& a, const Value& b) { return is_same(a, b); }))
    return;
  if (!is_sound_) {
    state = std::max(state, unsettled);
    return;
  }
  try {
    // The time limit is meant for one op, and a large model may need as long to load.
    if (together_->failure == hang &&
        4 * (std::chrono::steady_clock::now() - walk_start_) > backend_.engine().timeout())
      throw NoReference("it needs a longer --timeout");
    PieceJudge judge(whole, outputs);
    std::optional<PieceFault> fault = judge.judge(*together_);
    state = std::max(state, fault ? unsettled : within_rounding);
    if (fault) add(blame(std::move(judge), std::move(*fault), backend_, declare_));
  } catch (const NoReference& error) {
    state = std::max(state, unsettled);
    results_.note_unchecked(std::string("the outputs of the whole model could not be judged: ") + error.what());
  }
}

void GraphCheck::stopped(const Op& op, const Stopped& stop) {
  run().was_stopped = true;
  step_ = op.step;
  add(describe_stop({{op}}, stop));
}

void GraphCheck::add(Finding finding) {
  is_sound_ = false;
  finding.step = step_;
  finding.steps_are_tokens = false;
  finding.run = std::ssize(results_.runs) - 1;
  results_.add(std::move(finding), is_second_look_);
}

}  // namespace opdiff::onnx
