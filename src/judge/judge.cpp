#include "judge/judge.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "judge/survey.h"
#include "reference/shapes.h"

namespace opdiff {
namespace {

struct Attempt {
  Arithmetic arithmetic;
  Tally tally;
};

Attempt attempt_whole(const Op& op, const Rule& rule, Arithmetic arithmetic, Depth depth) {
  const Work work = rule.plan(op, arithmetic);
  return {arithmetic, tally(op, work, {0, work.parts}, depth)};
}

// The tightest believable arithmetic that fits the parts, or else the one that explains most of them.
Attempt search(const Op& op, const Rule& rule, std::optional<Parts> only, Depth depth) {
  std::vector<Survey> surveys;
  std::optional<Survey> nearest;
  Parts parts;
  for (const Arithmetic arithmetic : rule.allowed) {
    const Work work = rule.plan(op, arithmetic);
    if (!work) continue;
    parts = only.value_or(Parts{0, work.parts});
    const Survey sample = survey(op, arithmetic, work, parts);
    const bool is_believable = !traits(arithmetic).statistical ||
                               std::ranges::none_of(surveys, [&](const Survey& s) { return s.rules_out(sample); });
    surveys.push_back(sample);
    if (!is_believable) continue;
    if (sample.may_fit) {
      Tally result = tally(op, work, parts, depth);
      if (result.fits()) return {arithmetic, std::move(result)};
    }
    const bool is_clearly_nearer =
        !nearest || sample.outside * 6 < nearest->outside * 5 ||
        (sample.outside <= nearest->outside && sample.median_error * 2 < nearest->median_error);
    if (is_clearly_nearer) nearest = sample;
  }
  return {nearest->arithmetic, tally(op, rule.plan(op, nearest->arithmetic), parts, Depth::exhaustive)};
}

// Succeeds if each group of parts fits an arithmetic of its own.
std::optional<Attempt> search_by_group(const Op& op, const Rule& rule, Depth depth) {
  const std::vector<int64_t> ends = rule.plan(op, rule.allowed.front()).group_ends;
  if (ends.size() < 2) return std::nullopt;
  Attempt total{rule.allowed.front(), {}};
  int64_t begin = 0;
  for (const int64_t end : ends) {
    const Attempt group = search(op, rule, Parts{std::exchange(begin, end), end}, depth);
    if (!group.tally.fits()) return std::nullopt;
    total.arithmetic = std::max(total.arithmetic, group.arithmetic);
    total.tally.merge(group.tally);
  }
  return total;
}

template <typename Predicate>
bool any_input_holds(const Op& op, Predicate predicate) {
  return std::ranges::any_of(op.inputs, [&](const Tensor& input) {
    if (!input || input.size() == 0) return false;
    std::vector<double> row(input.shape[0]);
    for (int64_t first = 0; first < input.size(); first += input.shape[0]) {
      input.read_flat(first, row);
      if (std::ranges::any_of(row, predicate)) return true;
    }
    return false;
  });
}

Judgement conclude(const Op& op, const Rule& rule, Attempt attempt) {
  using enum Judgement::Outcome;
  const Arithmetic arithmetic = attempt.arithmetic;
  Tally& tally = attempt.tally;
  if (tally.seen != op.output.size()) return {not_judged, arithmetic, "the reference kernel left out elements"};

  if (!tally.fits() || tally.undefined > 0) {
    // Backends differ in what they do with these, and the op that made them has its own finding.
    const auto is_poison = [](double value) { return std::isnan(value) || value == INFINITY; };
    if (any_input_holds(op, is_poison)) return {not_judged, arithmetic, "its inputs hold NaN or Inf"};
    // Masks may be hugely negative on purpose.
    const auto is_huge = [](double value) { return value > std::sqrt(types::f32.largest); };
    if (tally.unrepresentable.count == 0 && any_input_holds(op, is_huge)) {
      return {not_judged, arithmetic, "its inputs are so large that their squares overflow float32"};
    }
  }
  // An overflow inside an op spreads to the elements that are computed from it.
  if (tally.unrepresentable.count > 0 && tally.misfits.count == tally.misfits.nan + tally.misfits.infinite) {
    tally.misfits = {};
  }
  if (!tally.fits() && tally.misfits.nan + tally.misfits.infinite == 0 && rule.unmodelled) {
    if (const std::string_view reason = rule.unmodelled(op); !reason.empty())
      return {not_judged, arithmetic, std::string(reason)};
  }
  if (tally.misfits.count > 0) return {wrong, arithmetic, "", std::move(tally.misfits)};
  if (tally.excess) return {wrong, arithmetic, "", {}, tally.excess};
  if (tally.unrepresentable.count > 0) {
    if (any_input_holds(op, [](double value) { return !std::isfinite(value); }))
      return {not_judged, arithmetic, "its inputs hold NaN or Inf"};
    return {unrepresentable, arithmetic, "", std::move(tally.unrepresentable)};
  }
  if (tally.undefined > 0) return {not_judged, arithmetic, "its result is undefined for these inputs"};
  if (tally.nonzero > 0 && tally.telling == 0 && arithmetic != rule.allowed.front()) {
    return {not_judged, arithmetic,
            "its sums are so long and coarse that zeros would pass; try a shorter prompt, or -ctv f32"};
  }
  return {right, arithmetic};
}

}  // namespace

Judgement Judge::judge(const Op& op, const Rule& rule) {
  const auto is_readable = [](const Tensor& tensor) { return !tensor || tensor.type->is_readable(); };
  if (!is_readable(op.output) || !std::ranges::all_of(op.inputs, is_readable)) {
    return {Judgement::Outcome::not_judged, {}, "ggml cannot decode one of its types"};
  }
  try {
    require_fit(op.inputs[0] || op.op == "ARANGE" || rule.op.empty());
    if (rule.allowed.size() == 1) return conclude(op, rule, attempt_whole(op, rule, rule.allowed.front(), depth_));
    const std::string key = pattern(op);
    if (const auto known = fitted_.find(key); known != fitted_.end()) {
      Attempt attempt = attempt_whole(op, rule, known->second, depth_);
      if (attempt.tally.fits()) return conclude(op, rule, std::move(attempt));
    }
    Attempt attempt = search(op, rule, std::nullopt, depth_);
    if (attempt.tally.fits()) {
      fitted_.try_emplace(key, attempt.arithmetic);
    } else if (std::optional<Attempt> grouped = search_by_group(op, rule, depth_)) {
      attempt = std::move(*grouped);
    }
    return conclude(op, rule, std::move(attempt));
  } catch (const NoReference& error) {
    return {Judgement::Outcome::not_judged, {}, error.what()};
  }
}

}  // namespace opdiff
