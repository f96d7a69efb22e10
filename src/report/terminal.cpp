#include "report/terminal.h"

#include <algorithm>
#include <cmath>

#include "graph/op.h"
#include "report/drift_lines.h"
#include "report/headroom_lines.h"
#include "report/lines.h"

namespace opdiff {
namespace {

std::string headline(const Finding& f) {
  const std::string op = full_op_name(f.op, f.variant);
  if (!f.is_backends_fault)
    return std::format("{} overflows or is undefined on the model's values, on {}", op, f.backend);
  switch (f.kind) {
    case FaultKind::wrong_value:
      return std::format("{} computes {} wrongly", f.backend, op);
    case FaultKind::non_finite:
      return std::format("{} makes NaN or Inf in {}", f.backend, op);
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

void add_finding(Lines& out, const Finding& f) {
  out.add("FAIL  {}   ({})", headline(f), occasions(f));
  if (!f.signature.empty()) out.add("      {}", f.signature);
  if (!f.group.empty()) out.add("      in the group {}", f.group);
  if (!f.source.empty()) out.add("      built at {}", f.source);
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
  out.add("      worst: {} is {:.{}g}, should be {:.{}g} +- {:.2g}", worst.index, worst.actual, digits, worst.expected,
          digits, worst.tolerance);
  if (f.arithmetic == Arithmetic::like_cpu) {
    out.add("      it has no reference kernel, so this is by comparison with the CPU backend");
  } else {
    out.add("      nearest allowed arithmetic: {}", traits(*f.arithmetic).name);
  }
}

void add_reproducer(Lines& out, const Finding& f) {
  const Reproducer& r = f.reproducer;
  if (!r.path.empty()) {
    out.add("      reproduce: opdiff replay {} --device {}   ({}{}{})", shell_word(r.path), shell_word(f.backend),
            size_text(r.bytes), r.is_confirmed ? "" : ", not confirmed", r.is_anonymous ? ", generated values" : "");
  }
  if (!r.program.empty()) out.add("      the same case for ggml alone: {}", r.program);
  if (!r.remark.empty()) out.add("      {}: {}", r.path.empty() ? "no reproducer" : "note", r.remark);
}

std::string run_title(const DeviceRun& run) {
  const RunInfo& info = run.info;
  std::vector<std::string> parts;
  if (info.prompt_tokens > 0) {
    parts = {counted(info.prompt_tokens, "token") + " in the prompt", counted(info.decode_steps, "decode step")};
  }
  if (!run.mode.empty()) parts.push_back(run.mode);
  if (!info.filter.empty()) parts.push_back("only " + info.filter);
  const std::string& about = info.device.description.empty() ? info.library : info.device.description;
  return (info.device.name.empty() ? info.subject : info.device.name) + (about.empty() ? "" : " (" + about + ")") +
         (parts.empty() ? "" : ": ") + joined(parts, ", ");
}

// Ops with the same arithmetic share a line.
void add_arithmetic(Lines& out, const DeviceRun& run) {
  for (const auto& [backend, count] : run.ops_by_backend) {
    out.add("  {}: {}", backend, counted(count, "op"));
    if (!run.arithmetic.contains(backend)) continue;
    std::map<Arithmetic, std::vector<std::string>> ops_by_arithmetic;
    for (const auto& [op, counts] : run.arithmetic.at(backend)) {
      for (const auto& [arithmetic, uses] : counts)
        ops_by_arithmetic[arithmetic].push_back(std::format("{} x{}", op, uses));
    }
    for (const auto& [arithmetic, ops] : ops_by_arithmetic)
      out.add("    {}: {}", traits(arithmetic).name, joined(ops, ", "));
  }
}

void add_gaps(Lines& out, const DeviceRun& run) {
  std::map<std::string, std::vector<const Gap*>> by_reason;
  for (const Gap& gap : run.gaps) by_reason[gap.reason].push_back(&gap);
  for (const auto& [reason, gaps] : by_reason) {
    std::vector<std::string> ops;
    for (const Gap* gap : gaps) ops.push_back(std::format("{} x{}", gap->op, gap->count));
    out.add("  not judged, from {} on {}, because {}", gaps.front()->first_name, gaps.front()->backend, reason);
    out.add("    {}", joined(ops, ", "));
  }
}

}  // namespace

std::string to_terminal_text(const Results& results, bool verbose) {
  Lines out;
  for (const DeviceRun& run : results.runs) {
    out.add("{}", run_title(run));
    add_arithmetic(out, run);
    add_gaps(out, run);
    add_headroom(out, run.headroom);
    if (run.drift) add_drift(out, *run.drift, verbose);
    out.add("");
  }
  for (const Finding& finding : results.findings) {
    add_finding(out, finding);
    add_reproducer(out, finding);
    out.add("");
  }
  for (const std::string& reason : results.unchecked) out.add("{}", reason);

  const int64_t judged = results.total(&DeviceRun::judged);
  const int64_t missed = results.total(&DeviceRun::ops) - judged;
  const Verdict verdict = results.verdict();
  out.add("{}{} judged, {} right{}",
          verdict == Verdict::pass   ? "PASS  "
          : verdict == Verdict::fail ? ""
                                     : "INCONCLUSIVE  ",
          counted(judged, "op"), results.total(&DeviceRun::right),
          missed > 0 ? std::format("; {} not judged", missed) : "");
  return out.text();
}

std::string to_terminal_text(const Devices& devices) {
  Lines out;
  for (const Device& device : devices.list) {
    out.add("{:<10} {:<12} {}{}", device.name, device.kind, device.description,
            device.driver.empty() ? "" : "; " + device.driver);
  }
  out.add("{}", devices.library);
  return out.text();
}

}  // namespace opdiff
