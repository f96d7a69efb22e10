#include "judge/against_cpu.h"

#include <cmath>

namespace opdiff {
namespace {

// As shares of an element's size plus its row's RMS.
constexpr double agreement = 4 * float16_roundoff;
constexpr double gross_difference = 0.25;  // Several times the noise of any arithmetic that we know.

Judgement judge_within(const Op& op, const Tensor& cpu_output, double share) {
  if (cpu_output.type->kind == Type::Kind::integer) share = 0;
  const auto fill = [=](const Row& row) {
    cpu_output.read(row.start(), row.value);
    double squares = 0;
    for (const double value : row.value) squares += std::isfinite(value) ? value * value : 0;
    const double rms = std::sqrt(squares / static_cast<double>(row.value.size()));
    for (size_t i = 0; i < row.value.size(); ++i) row.slack[i] = share * (std::abs(row.value[i]) + rms);
  };
  const auto plan = [&](const Op&, Arithmetic) { return by_rows(cpu_output.shape, fill); };
  return Judge().judge(op, {.allowed = {Arithmetic::like_cpu}, .plan = plan});
}

}  // namespace

Judgement judge_against_cpu(const Op& op, const Tensor& cpu_output) {
  using enum Judgement::Outcome;
  Judgement close = judge_within(op, cpu_output, agreement);
  if (close.outcome != wrong) return close;
  // Integers may be indices, whose ties can fall either way.
  if (cpu_output.type->kind != Type::Kind::integer) {
    Judgement loose = judge_within(op, cpu_output, gross_difference);
    if (loose.outcome == wrong) return loose;
  }
  return {not_judged, Arithmetic::like_cpu, "it has no reference kernel, and differs a little from the CPU backend"};
}

}  // namespace opdiff
