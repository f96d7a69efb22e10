#include "diagnose/reproduce/recurrence.h"

#include <algorithm>

#include "diagnose/probes/op_probe.h"
#include "diagnose/probes/order_probe.h"
#include "diagnose/probes/uncut_probe.h"

namespace opdiff {

std::optional<Finding> any_fault(const Finding& like, const Fragment& ops, Rig& rig, const std::string& device) {
  if (!std::ranges::all_of(rig.mount(ops, device), &std::string::empty)) return std::nullopt;
  const bool is_flaky = like.kind == FaultKind::flaky;
  if (like.symptom == Symptom::misordered) return probe_order(rig);
  if (ops.size() == 1) {
    return probe_op(rig, {.runs = is_flaky ? runs_for_a_race : 0,
                          .repeats = is_flaky ? OpProbe().repeats : 2,
                          .threads = like.threads,
                          .depth = Depth::exhaustive});
  }
  std::vector<Finding> found = probe_uncut(rig, {like.threads, std::chrono::seconds(is_flaky ? 3 : 0)}).findings;
  return found.empty() ? std::nullopt : std::optional(std::move(found.front()));
}

std::optional<Finding> same_fault(const Finding& like, const Fragment& ops, Rig& rig, const std::string& device) {
  std::optional<Finding> found = any_fault(like, ops, rig, device);
  return found && found->is_same_bug(like) ? found : std::nullopt;
}

std::optional<Finding> recurrence(const Finding& finding, Rig& rig, const std::string& device) {
  std::optional<Finding> found = same_fault(finding, finding.evidence, rig, device);
  if (found || finding.symptom != Symptom::misordered) return found;
  // An optimiser looks a fixed number of nodes ahead, and the empty nodes that it counted were not recorded. Repeats of
  // a view move the edge of that window, and change nothing that the graph computes.
  constexpr int repeats = 19;
  for (int i = 0; i < finding.evidence.size(); ++i) {
    for (int at = 0; const View& view : finding.evidence.ops[i].views) {
      Fragment padded = finding.evidence;
      padded.ops[i].views.insert(padded.ops[i].views.begin() + at++, repeats, view);
      found = same_fault(finding, padded, rig, device);
      if (found) return found;
    }
  }
  return std::nullopt;
}

}  // namespace opdiff
