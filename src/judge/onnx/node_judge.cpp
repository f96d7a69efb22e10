#include "judge/onnx/node_judge.h"

#include <algorithm>
#include <cmath>
#include <format>
#include <map>

#include "reference/onnx/rules.h"
#include "reference/onnx/steps.h"

namespace opdiff::onnx {
namespace {

using enum Judgement::Outcome;

NodeJudgement verdict(Judgement::Outcome outcome, std::string reason = "") {
  return {{outcome, Arithmetic::exact, std::move(reason)}};
}

NodeJudgement misshapen(const Value& actual, const Value& expected) {
  NodeJudgement judgement = verdict(wrong, "it gives " + describe(actual) + ", which should be " + describe(expected));
  judgement.is_wrong_shape = true;
  judgement.value = actual;
  return judgement;
}

bool has_same_form(const Value& a, const Value& b) {
  // An empty sequence has no element to show its type.
  if (a.is_sequence || b.is_sequence) return a.is_sequence == b.is_sequence && a.items.size() == b.items.size();
  return a.type == b.type && a.shape == b.shape;
}

NodeJudgement judge_exactly(const Value& actual, const Value& expected) {
  if (!has_same_form(actual, expected)) return misshapen(actual, expected);
  for (size_t i = 0; i < actual.items.size(); ++i) {
    if (NodeJudgement item = judge_exactly(actual.items[i], expected.items[i]); item.outcome != right) return item;
  }
  NodeJudgement judgement = verdict(right);
  if (!actual.is_tensor() || is_same(actual, expected)) return judgement;
  judgement.value = actual;
  const Tensor view = actual.view();
  const std::vector<long double> got = keys_of(actual);
  const std::vector<long double> wanted = keys_of(expected);
  for (int64_t i = 0; i < std::ssize(got); ++i) {
    const bool is_equal = actual.type == &types::boolean ? (got[i] != 0) == (wanted[i] != 0) : got[i] == wanted[i];
    if (is_equal || (std::isnan(got[i]) && std::isnan(wanted[i]))) continue;
    judgement.misfits.add(view, {i, static_cast<double>(got[i]), static_cast<double>(wanted[i])}, false);
    judgement.outcome = wrong;
  }
  if (judgement.outcome == wrong && is_integer(actual)) {
    judgement.worst_actual = std::format("{:.0f}", got[judgement.misfits.worst.flat]);
    judgement.worst_expected = std::format("{:.0f}", wanted[judgement.misfits.worst.flat]);
  }
  return judgement;
}

template <typename Predicate>
bool any_input_holds(const Call& call, Predicate predicate) {
  return std::ranges::any_of(call.inputs, [&](const Value& input) {
    return input.is_tensor() && !is_integer(input) && std::ranges::any_of(input.values(), predicate);
  });
}

// For inputs that hold NaN or Inf. A result that is not finite is right if it is what IEEE 754 gives. If it is not,
// only a pointwise op that loses an infinity is wrong, since backends differ in all else.
Work allowing_non_finite(const Result& result, const Value& output) {
  return widened(result.work, [output, is_pointwise = result.is_pointwise](const Stretch& s) {
    const std::vector<double> rounded = Value::of(*output.type, {std::ssize(s.value)}, s.value).values();
    std::vector<double> actual(s.value.size());
    output.view().read_flat(s.first, actual);
    for (size_t i = 0; i < actual.size(); ++i) {
      if (std::isfinite(s.value[i] + s.slack[i] + rounded[i]) || s.slack[i] == any_value) continue;
      const bool agrees =
          std::isnan(s.value[i]) ? std::isnan(actual[i]) && !is_integer(output) : actual[i] == rounded[i];
      if (!agrees && is_pointwise && std::isinf(s.value[i])) continue;
      s.value[i] = 0;
      s.slack[i] = agrees ? any_value : NAN;
    }
  });
}

// The judging of one call. Each arithmetic is planned once, when some output first needs it.
class Trial {
 public:
  Trial(Judge& judge, const Call& call, bool may_use_tf32)
      : judge_(judge), call_(call), allowed_(find_rule(call.node).allowed) {
    may_be_ill_conditioned_ = std::erase(allowed_, Arithmetic::ill_conditioned) > 0;
    if (!may_use_tf32 && !call.inputs.empty() && call.inputs[0].type == &types::f32)
      std::erase(allowed_, Arithmetic::float16_products);
  }

  NodeJudgement judge_output(int index) {
    const Result& result = results(allowed_.front()).at(index);
    const Value& actual = call_.outputs[index];
    if (!result.value && !result.doubt.empty()) return verdict(not_judged, result.doubt);
    NodeJudgement judgement = !result.work                          ? judge_exactly(actual, result.value)
                              : has_same_form(actual, result.value) ? judge_reals(index)
                                                                    : misshapen(actual, result.value);
    if (!judgement.value) judgement.value = actual;
    if (allowed_.front() == Arithmetic::random_draws) judgement.arithmetic = Arithmetic::random_draws;
    if (judgement.outcome == right && !result.fault.empty()) {
      judgement.outcome = wrong;
      judgement.reason = result.fault;
    }
    return judgement.outcome == wrong && !result.doubt.empty() ? verdict(not_judged, result.doubt) : judgement;
  }

 private:
  const Results& results(Arithmetic arithmetic) {
    const auto known = plans_.find(arithmetic);
    return known != plans_.end() ? known->second : plans_[arithmetic] = plan({call_, arithmetic});
  }

  // The op has no inputs here, since `judge_reals` decides what they excuse.
  Judgement attempt(int index, std::vector<Arithmetic> arithmetics, bool allows_non_finite = false) {
    const Value& actual = call_.outputs[index];
    const Op op{.op = call_.node.op, .variant = signature(call_) + std::to_string(index), .output = actual.view()};
    return judge_.judge(op, {.allowed = std::move(arithmetics), .plan = [&](const Op&, Arithmetic arithmetic) {
                               const Results& all = results(arithmetic);
                               if (all.empty()) return Work();
                               return allows_non_finite ? allowing_non_finite(all[index], actual) : all[index].work;
                             }});
  }

  NodeJudgement judge_reals(int index) {
    if (call_.outputs[index].size() == 0) return verdict(right);
    // The tightest nearly always fits, and trying it alone saves the survey of samples.
    NodeJudgement judgement{attempt(index, {allowed_.front()})};
    if (judgement.outcome != right && allowed_.size() > 1) judgement = {attempt(index, allowed_)};
    if (judgement.outcome == right) return judgement;

    if (any_input_holds(call_, [](double value) { return !std::isfinite(value); })) {
      judgement = {attempt(index, allowed_, true)};
      const bool is_pointwise = results(allowed_.front())[index].is_pointwise;
      if (judgement.outcome == unrepresentable) judgement.outcome = is_pointwise ? wrong : not_judged;
      const auto is_poison = [](double value) { return !(value < INFINITY); };  // Masks hold -Inf on purpose.
      if (judgement.outcome == not_judged ||
          (judgement.outcome == wrong && !is_pointwise && any_input_holds(call_, is_poison)))
        return verdict(not_judged, "its inputs hold NaN or Inf");
    }
    // Masks may be hugely negative on purpose.
    if (judgement.outcome == wrong && !results(allowed_.front())[index].is_pointwise &&
        any_input_holds(call_, [](double value) { return value > std::sqrt(types::f32.largest); }))
      return verdict(not_judged, "its inputs are so large that their squares overflow float32");
    if (judgement.outcome == not_judged && judgement.reason.contains("zeros would pass"))
      judgement.reason = "its arithmetic is so coarse for these inputs that zeros would pass";
    if (judgement.outcome == wrong && may_be_ill_conditioned_ &&
        attempt(index, {Arithmetic::ill_conditioned}).outcome == right) {
      judgement.is_lost_accuracy = true;
      judgement.reason = call_.node.op.contains("Norm") ? "a variance that is taken as mean(x^2) - mean^2 explains it"
                                                        : "one long float32 sum explains it";
    }
    return judgement;
  }

  Judge& judge_;
  const Call& call_;
  std::vector<Arithmetic> allowed_;
  bool may_be_ill_conditioned_;
  std::map<Arithmetic, Results> plans_;
};

}  // namespace

NodeJudgement NodeJudge::judge(const Call& call, std::string_view backend) {
  if (call.outputs.size() < call.node.outputs.size()) return verdict(not_judged, "its outputs are not at hand");
  Trial trial(judge_, call, backend != "ort:cpu" && backend != "builtin");
  NodeJudgement total = verdict(right);
  try {
    for (int index = 0; index < std::ssize(call.node.outputs); ++index) {
      if (call.node.outputs[index].empty()) continue;
      NodeJudgement judgement = trial.judge_output(index);
      judgement.output = index;
      if (judgement.outcome == wrong) return judgement;
      if (total.outcome == right && (judgement.outcome != right || judgement.arithmetic > total.arithmetic))
        total = std::move(judgement);
    }
  } catch (const NoReference& error) {
    return verdict(not_judged, error.what());
  }
  return total;
}

}  // namespace opdiff::onnx
