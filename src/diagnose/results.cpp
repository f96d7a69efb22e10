#include "diagnose/results.h"

#include <algorithm>
#include <tuple>

namespace opdiff {

Verdict Results::verdict() const {
  if (!findings.empty()) return Verdict::fail;
  const bool is_complete = unchecked.empty() && total(&DeviceRun::judged) == total(&DeviceRun::ops);
  return is_complete ? Verdict::pass : Verdict::inconclusive;
}

int64_t Results::total(int64_t DeviceRun::* count) const {
  int64_t sum = 0;
  for (const DeviceRun& run : runs) sum += run.*count;
  return sum;
}

void Results::note_unchecked(const std::string& reason) {
  if (!std::ranges::contains(unchecked, reason)) unchecked.push_back(reason);
}

std::vector<NamedOp> Finding::ops() const {
  if (op.empty() || !members.empty()) return members;
  return {{op, variant, name, signature, group, source}};
}

bool Finding::is_same_bug(const Finding& other) const {
  const auto place = [](const Finding& f) { return std::tie(f.kind, f.backend, f.op, f.variant, f.is_backends_fault); };
  // One bug does not always show its look clearly, so only two clear and different looks keep findings apart.
  const bool looks_differ = other.symptom != symptom && other.symptom != Symptom::other && symptom != Symptom::other;
  const bool cures_differ = cure.has_value() != other.cure.has_value() || (cure && cure->passes != other.cure->passes);
  return place(other) == place(*this) && !looks_differ && !cures_differ &&
         std::ranges::equal(members, other.members, {}, &NamedOp::op, &NamedOp::op);
}

Finding* Results::add(Finding finding, bool is_second_look) {
  (finding.step == 0 ? finding.in_prompt : finding.in_decode) = true;
  const auto known = std::ranges::find_if(findings, [&](const Finding& other) { return other.is_same_bug(finding); });
  if (known == findings.end()) return &findings.emplace_back(std::move(finding));
  if (!is_second_look || known->run == finding.run) known->occurrences += finding.occurrences;
  known->first_input_types.merge(finding.first_input_types);
  known->in_prompt |= finding.in_prompt;
  known->in_decode |= finding.in_decode;
  return nullptr;
}

}  // namespace opdiff
