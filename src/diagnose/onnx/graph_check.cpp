#include "diagnose/onnx/graph_check.h"

#include <algorithm>
#include <format>
#include <ranges>
#include <utility>

#include "base/error.h"
#include "diagnose/onnx/blame.h"
#include "diagnose/onnx/lost_tails.h"
#include "diagnose/onnx/op_kinds.h"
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

// The nodes that lead to those outputs that no unsound node reaches.
std::vector<bool> sound_nodes(const Graph& graph, const std::set<int>& unsound) {
  std::set<std::string> spoilt;
  for (const auto& [index, node] : std::views::enumerate(graph.nodes)) {
    const auto is_spoilt = [&](const std::string& name) { return !name.empty() && spoilt.contains(name); };
    if (unsound.contains(static_cast<int>(index)) || std::ranges::any_of(node.reads(), is_spoilt))
      spoilt.insert_range(node.outputs);
  }
  std::set<std::string> needed;
  for (const Declared& output : graph.outputs) {
    if (!spoilt.contains(output.name)) needed.insert(output.name);
  }
  std::vector<bool> is_chosen(graph.nodes.size());
  for (size_t i = is_chosen.size(); i-- > 0;) {
    const Node& node = graph.nodes[i];
    is_chosen[i] = std::ranges::any_of(node.outputs,
                                       [&](const std::string& name) { return !name.empty() && needed.contains(name); });
    if (is_chosen[i]) needed.insert_range(node.reads());
  }
  return is_chosen;
}

// Groups of the same ops may still have different faults.
std::string likeness(const Grouper::Group& group) {
  std::string text = group.ops;
  for (const Node& node : group.piece.graph().nodes) text += " " + describe(node.attributes);
  for (const Declared& input : group.piece.graph().inputs)
    text += " " + std::string(input.type != nullptr ? input.type->name : "");
  return text;
}

bool are_finite(const std::vector<Value>& values) {
  return std::ranges::all_of(
      values, [](const Value& value) { return count_non_finite(value) == 0 && are_finite(value.items); });
}

}  // namespace

void GraphCheck::begin(const Piece& piece, int step) {
  const bool is_new_model = piece.model != whole_.model;
  whole_ = piece;
  step_ = step;
  draws_.clear();

  unsound_.clear();
  earlier_findings_ = results_.findings.size();
  is_overflow_used_ = false;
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
  top_node_ = call.top_node;
  if (!is_right) unsound_.insert(top_node_);
  watch_overflow(call);
  if (!is_right && std::ranges::contains(results_.findings, FaultKind::wrong_shape, &Finding::kind)) mend_shapes(call);
  if (!backend_.has_optimiser()) return;
  if (meets_a_pole(call) && poles_.insert(call.node.label()).second) look_for_lost_tail(call);
  if (!runs_optimised_) return;
  if (draws_random_numbers(call)) {
    if (!call.scope.empty()) unsound_.insert(top_node_);
    for (size_t i = 0; i < call.node.outputs.size(); ++i) {
      if (!call.node.outputs[i].empty() && call.scope.empty()) draws_[call.node.outputs[i]] = call.outputs[i];
    }
  }
  if (const std::optional<Grouper::Group> group = grouper_->add(call, is_right)) check_group(*group, call);
}

void GraphCheck::look_for_lost_tail(const Call& call) {
  std::optional<Finding> finding = find_lost_tail(with_results_given(whole_, draws_), call, backend_);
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
    const std::string key = likeness(group);
    if (!blamed_.contains(key)) blamed_.emplace(key, blame(std::move(judge), std::move(*fault), backend_, declare_));
    add(blamed_.at(key));
  } catch (const NoReference& error) {
    results_.note_unchecked(std::format("{} could not be judged together: {}", ops, error.what()));
  }
}

// Models compute both sides of a Where, and take the logarithm of a mask, on purpose.
void GraphCheck::watch_overflow(const Call& call) {
  if (results_.findings.size() == earlier_findings_ || is_overflow_used_) return;
  is_overflow_used_ =
      !is_one_of(call.node.op, {"Where", "IsNaN", "IsInf", "Clip", "Max", "Min", "Exp", "Softmax", "Shape"}) &&
      !are_finite(call.inputs) && are_finite(call.outputs);
}

void GraphCheck::excuse_unused_overflow(const std::vector<Value>& outputs) {
  std::vector<Finding>& findings = results_.findings;
  if (findings.size() == earlier_findings_ || is_overflow_used_ || !are_finite(outputs)) return;
  for (size_t i = findings.size(); i-- > earlier_findings_;) {
    if (findings[i].is_backends_fault) continue;
    run().right += findings[i].occurrences;
    findings.erase(findings.begin() + static_cast<int64_t>(i));
  }
}

void GraphCheck::end(const std::vector<Value>& outputs) {
  excuse_unused_overflow(outputs);
  if (!runs_optimised_) return;
  using enum OptimisedRun::Outputs;
  OptimisedRun::Outputs& state = run().optimised->outputs;
  // The whole model gets the random numbers that the walk drew.
  const auto with_draws = [&](const Piece& piece) {
    return draws_.empty() ? piece : with_results_given(piece, draws_);
  };
  if (!draws_.empty()) together_ = backend_.run_together(with_draws(whole_));
  if (together_->failure == none &&
      std::ranges::equal(together_->outputs, outputs, [](const Value& a, const Value& b) { return is_same(a, b); })) {
    state = std::max(state, identical);
    return;
  }
  try {
    if (unsound_.empty()) return judge_whole(with_draws(whole_), outputs);
    state = unsettled;
    if (results_.findings.empty())
      results_.note_unchecked(
          "outputs that follow an unjudged node, or random draws in a body, were not judged in the whole model");
    const std::vector<bool> is_sound = sound_nodes(whole_.graph(), unsound_);
    if (!std::ranges::contains(is_sound, true)) return;
    const NodeRunner alone = backend_.one_by_one();
    const Piece rest = with_draws(part_of(whole_, is_sound, alone, declare_));
    together_ = backend_.run_together(rest);
    judge_whole(rest, run_piece(rest, alone));
  } catch (const NoReference& error) {
    state = unsettled;
    results_.note_unchecked(std::string("the outputs of the whole model could not be judged: ") + error.what());
  }
}

void GraphCheck::judge_whole(const Piece& whole, const std::vector<Value>& outputs) {
  using enum OptimisedRun::Outputs;
  // The time limit is meant for one op, and a large model may need as long to load.
  if (together_->failure == hang && 4 * (std::chrono::steady_clock::now() - walk_start_) > backend_.engine().timeout())
    throw NoReference("it needs a longer --timeout");
  PieceJudge judge(whole, outputs);
  std::optional<PieceFault> fault = judge.judge(*together_);
  OptimisedRun::Outputs& state = run().optimised->outputs;
  state = std::max(state, fault ? unsettled : within_rounding);
  if (fault) add(blame(std::move(judge), std::move(*fault), backend_, declare_));
}

void GraphCheck::stopped(const Op& op, const Stopped& stop) {
  run().was_stopped = true;
  step_ = op.step;
  add(describe_stop({{op}}, stop));
}

void GraphCheck::add(Finding finding) {
  unsound_.insert(top_node_);
  finding.step = step_;
  finding.steps_are_tokens = false;
  finding.run = std::ssize(results_.runs) - 1;
  results_.add(std::move(finding), is_second_look_);
}

}  // namespace opdiff::onnx
