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

}  // namespace opdiff
