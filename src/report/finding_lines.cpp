#include "report/finding_lines.h"

#include <algorithm>
#include <cmath>

#include "diagnose/symptoms.h"

namespace opdiff {
namespace {

std::string headline(const Finding& f) {
  const std::string op = group_name(f);
  if (!f.is_backends_fault)
    return std::format("{} overflows or is undefined on the model's values, on {}", op, f.backend);
  switch (f.kind) {
    case FaultKind::wrong_value:
      return std::format("{} computes {} wrongly", f.backend, op);
    case FaultKind::non_finite:
      return std::format("{} makes NaN or Inf in {}", f.backend, op);
    case FaultKind::fusion:
      return f.symptom == Symptom::misordered
                 ? std::format("{} runs {} in the wrong order", f.backend, group_name(f, " and "))
                 : std::format("{} computes {} wrongly together, and rightly one by one", f.backend, op);
    case FaultKind::wrong_shape:
      return std::format("{} gives {} a wrong shape or type{}", f.backend, op,
                         f.members.empty() ? "" : " together, though not one by one");
    case FaultKind::lost_accuracy:
      return std::format("{} loses accuracy in {}", f.backend, op);
    case FaultKind::stray_write:
      return std::format("{} writes outside the result of {}", f.backend, op);
    case FaultKind::uninitialised_read:
      return std::format("{} reads memory that is no input in {}", f.backend, op);
    case FaultKind::flaky:
      return std::format("{} computes {} wrongly in {} of {} equal runs", f.backend, op, f.rate->failures,
                         f.rate->runs);
    default:
      return std::format("{} {}{}", f.backend, f.kind == FaultKind::crash ? "crashes" : "hangs",
                         op.empty() ? "" : " in " + op);
  }
}

std::string occasions(const Finding& f) {
  std::string steps = !f.steps_are_tokens  ? std::format("{}step {}", f.occurrences > 1 ? "from " : "", f.step)
                      : !f.in_decode       ? "prompt step"
                      : f.in_prompt        ? "prompt and decode steps"
                      : f.occurrences == 1 ? std::format("decode step {}", f.step)
                                           : std::format("decode steps only, from step {}", f.step);
  if (f.op.empty()) return steps;
  return f.name + (f.occurrences > 1 ? std::format(" and {} more, ", f.occurrences - 1) : ", ") + steps;
}

// Enough digits to show how the two values differ.
int digits_to_show(const WorstElement& worst) {
  const double share = std::abs(worst.actual - worst.expected) / std::abs(worst.expected);
  return share > 0 && share < 1 ? std::clamp(3 - static_cast<int>(std::log10(share)), 5, 9) : 5;
}

void add_diagnosis(Lines& out, const Finding& f) {
  out.add("FAIL  {}   ({})", headline(f), occasions(f));
  for (const NamedOp& op : f.ops()) {
    out.add("      {}{}", f.members.empty() ? "" : full_op_name(op.op, op.variant) + " " + op.name + ": ",
            op.signature);
    if (!op.group.empty()) out.add("      in the group {}", op.group);
    if (!op.source.empty()) out.add("      built at {}", op.source);
  }
  if (!f.variation.empty())
    out.add("      reached by the sweep, with {}; the run itself does not show it", f.variation);
  if (f.first_input_types.size() > 1) {
    out.add("      seen with first inputs of type {}",
            joined({f.first_input_types.begin(), f.first_input_types.end()}, ", "));
  }
  out.add("      {}{}{}{}", f.worst ? "wrong " : "", f.where, f.where.empty() || f.look.empty() ? "" : "; ", f.look);
  if (!f.worst) return;
  const WorstElement& worst = *f.worst;
  const int digits = digits_to_show(worst);
  if (!f.is_backends_fault) {
    out.add(
        "      first: {} is {}, and exact arithmetic gives {:.5g}: the cause is the model or a type too narrow for it",
        worst.index, worst.actual, worst.expected);
    return;
  }
  if (!worst.actual_digits.empty())
    return out.add("      worst: {} is {}, should be {}", worst.index, worst.actual_digits, worst.expected_digits);
  out.add("      worst: {} is {:.{}g}, should be {:.{}g} +- {:.2g}", worst.index, worst.actual, digits, worst.expected,
          digits, worst.tolerance);
  if (f.arithmetic == Arithmetic::like_cpu) {
    out.add("      it has no reference kernel, so this is by comparison with the CPU backend");
  } else if (f.arithmetic) {
    out.add("      nearest allowed arithmetic: {}", traits(*f.arithmetic).name);
  }
}

void add_cure(Lines& out, const Cure& cure) {
  if (cure.passes.empty()) {
    out.add("      no optimiser pass is to blame: {}",
            cure.shows_unoptimised ? "it shows with optimisation off too" : "only switching optimisation off cures it");
  } else {
    out.add("      cured by the session option optimization.disable_specified_optimizers={}", joined(cure.passes, ";"));
  }
}

void add_reproducer(Lines& out, const Finding& f) {
  const Reproducer& r = f.reproducer;
  if (!r.path.empty()) {
    out.add("      reproduce: opdiff replay {} --device {}{}   ({}{}{})", shell_word(r.path), shell_word(f.backend),
            r.options, size_text(r.bytes), r.is_confirmed ? "" : ", not confirmed",
            r.is_anonymous ? ", generated values" : "");
  }
  if (!r.program.empty()) out.add("      the same case for ggml alone: {}", r.program);
  if (!r.model.empty()) out.add("      the same case as a model with test data: {}", r.model);
  if (!r.remark.empty()) out.add("      {}: {}", r.path.empty() ? "no reproducer" : "note", r.remark);
}

}  // namespace

void add_finding(Lines& out, const Finding& finding) {
  add_diagnosis(out, finding);
  if (finding.cure) add_cure(out, *finding.cure);
  add_reproducer(out, finding);
}

}  // namespace opdiff
