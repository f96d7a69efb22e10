#include "report/terminal.h"

#include <utility>

#include "report/drift_lines.h"
#include "report/finding_lines.h"
#include "report/headroom_lines.h"
#include "report/lines.h"

namespace opdiff {
namespace {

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
    const bool fell_back = run.info.device.kind == "provider" && backend != run.info.device.name;
    out.add("  {}: {}{}", backend, counted(count, "op"), fell_back ? ", which fell back to the CPU" : "");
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

void add_probes(Lines& out, const DeviceRun& run) {
  if (!run.not_probed.empty()) out.add("  not probed for fusion, races and reads of unset memory: {}", run.not_probed);
  if (!run.probes) return;
  const ProbeCounts& probes = *run.probes;
  out.add("  probed: {} alone, {} uncut", counted(probes.ops, "distinct op"), probes.uncut_ops);
  for (const auto& [name, count] : probes.fused_groups) out.add("    fused, with honest rounding of its own: {}", name);
  if (!probes.skipped.empty())
    out.add("    not probed: {}", joined({probes.skipped.begin(), probes.skipped.end()}, ", "));
  if (probes.sweep_cases == 0) return;
  out.add("  swept: {} ran{}", counted(probes.sweep_ran, "case"),
          probes.sweep_done == probes.sweep_cases
              ? ""
              : std::format("; {} more would need a longer --sweep-time", probes.sweep_cases - probes.sweep_done));
}

void add_optimised(Lines& out, const DeviceRun& run) {
  if (!run.not_optimised.empty())
    out.add("  not run as a graph, so faults of the optimiser are not found: {}", run.not_optimised);
  if (!run.optimised) return;
  constexpr auto outputs = std::to_array<std::string_view>(
      {"was not compared", "gives the same outputs", "gives the same outputs but for rounding", "gives other outputs"});
  out.add("  at optimisation level {}: {} judged together, and the whole model {}", run.optimised->level,
          counted(run.optimised->groups, "group"), outputs[std::to_underlying(run.optimised->outputs)]);
}

}  // namespace

std::string to_terminal_text(const Results& results, bool verbose) {
  Lines out;
  for (const DeviceRun& run : results.runs) {
    out.add("{}", run_title(run));
    add_arithmetic(out, run);
    add_gaps(out, run);
    add_probes(out, run);
    add_optimised(out, run);
    add_headroom(out, run.headroom);
    if (run.drift) add_drift(out, *run.drift, verbose);
    out.add("");
  }
  for (const Finding& finding : results.findings) {
    add_finding(out, finding);
    out.add("");
  }
  for (const std::string& reason : results.unchecked) out.add("{}", reason);

  const int64_t judged = results.total(&DeviceRun::judged);
  const int64_t missed = results.total(&DeviceRun::ops) - judged;
  const Verdict verdict = results.verdict();
  out.add("{}{} judged, {} right{}",
          verdict == Verdict::pass   ? "PASS  "
          : verdict == Verdict::fail ? counted(std::ssize(results.findings), "fault") + "; one by one, "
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
