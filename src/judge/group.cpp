#include "judge/group.h"

#include <algorithm>
#include <cmath>

#include "base/parallel.h"
#include "graph/fragment.h"
#include "judge/chain.h"
#include "judge/comparison.h"
#include "reference/ggml/rules.h"

namespace opdiff {
namespace {

using enum Judgement::Outcome;

// Products and attention. Other ops have one arithmetic, or one more with a fast function.
bool has_many_arithmetics(const ChainLink& link) { return link.rule->allowed.size() > 2; }

Work work_of(Spread spread, const ChainLink& link) {
  bool is_zero = true;
  bool tells = false;
  for (size_t i = 0; i < spread.value.size(); ++i) {
    if (!link.visible[i]) {
      spread.value[i] = spread.noise[i] = 0;
      spread.slack[i] = any_value;
    }
    is_zero &= spread.value[i] == 0;
    tells |= std::abs(spread.value[i]) > spread.slack[i] + noise_sigmas * spread.noise[i];
  }
  if (!is_zero && !tells && link.fused.type->kind != Type::Kind::integer) {
    throw NoReference("its errors could grow so far that zeros would pass");
  }
  if (std::ranges::all_of(spread.noise, [](double noise) { return noise == 0; })) spread.noise.clear();
  const auto shared = std::make_shared<const Spread>(std::move(spread));
  const int64_t width = link.fused.shape[0];
  const auto put_row = [=](int64_t row, Sink& sink) {
    const auto of = [&](std::span<const double> all) { return all.empty() ? all : all.subspan(row * width, width); };
    sink.put({row * width, of(shared->value), of(shared->slack), of(shared->noise)});
  };
  return {link.fused.rows(), put_row, shared->gain_allowance};
}

class GroupJudge {
 public:
  explicit GroupJudge(std::vector<ChainLink> links) : links_(std::move(links)), as_alone_(links_) {}

  // A fused kernel may use any arithmetic that its ops may, but most use what the separate kernels do.
  Judgement judge(int index) {
    const auto as_alone = [&](const Op&, Arithmetic) { return work_of(as_alone_.expected(index), links_[index]); };
    Judgement judgement = judge_by(index, {.allowed = {links_[index].arithmetic}, .plan = as_alone});
    if (judgement.outcome != wrong) return judgement;
    const auto earlier = std::span(links_).first(index + 1);
    const auto product = std::ranges::find_if(earlier, has_many_arithmetics);
    for (const bool is_fast : {false, true}) {
      if (!is_fast && product == earlier.end()) continue;
      const std::vector allowed =
          product != earlier.end() ? product->rule->allowed : std::vector{links_[index].arithmetic};
      const auto plan = [&](const Op&, Arithmetic shared) { return work_in(index, shared, is_fast); };
      Judgement other = judge_by(index, {.allowed = allowed, .plan = plan});
      if (other.outcome == right) return other;
    }
    return judgement;
  }

 private:
  Judgement judge_by(int index, const Rule& rule) const {
    Op op = *links_[index].op;
    op.output = links_[index].fused;
    return Judge(Depth::exhaustive).judge(op, rule);
  }

  Work work_in(int index, Arithmetic shared, bool is_fast) const {
    std::vector<ChainLink> links = links_;
    bool applies = std::ranges::none_of(std::span(links).first(index + 1), has_many_arithmetics);
    for (ChainLink& link : std::span(links).first(index + 1)) {
      const std::vector<Arithmetic>& allowed = link.rule->allowed;
      const Arithmetic wanted = has_many_arithmetics(link) ? shared : is_fast ? allowed.back() : link.arithmetic;
      if (!std::ranges::contains(allowed, wanted) || !link.rule->plan(*link.op, wanted)) continue;
      link.arithmetic = wanted;
      applies |= has_many_arithmetics(link);
    }
    return applies ? work_of(Chain(std::move(links)).expected(index), links_[index]) : Work();
  }

  std::vector<ChainLink> links_;
  Chain as_alone_;
};

}  // namespace

GroupJudgement judge_group(std::span<const Op> alone, std::span<const Arithmetic> arithmetic,
                           std::span<const Tensor> fused) {
  std::vector<ChainLink> links;
  for (int i = 0; i < std::ssize(alone); ++i) {
    const Op& op = alone[i];
    links.push_back({&op, find_ggml_rule(op), arithmetic[i], fused[i]});
    if (fused[i]) links.back().visible = covered_elements(result_of(op), visible_parts(alone, i));
  }
  GroupJudge judge(std::move(links));
  GroupJudgement verdict;
  for (int i = 0; i < std::ssize(alone); ++i) {
    if (!fused[i]) continue;
    Judgement judgement = judge.judge(i);
    if (judgement.outcome == wrong) return {i, std::move(judgement)};
    if (verdict.judgement.outcome == right) verdict = {i, std::move(judgement)};
  }
  return verdict;
}

}  // namespace opdiff
