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

void Results::add(Finding finding) {
  const auto bug = [](const Finding& f) { return std::tie(f.kind, f.backend, f.op, f.variant, f.is_backends_fault); };
  const bool is_prompt = finding.step == 0;
  auto known = std::ranges::find_if(findings, [&](const Finding& other) { return bug(other) == bug(finding); });
  if (known == findings.end()) {
    known = findings.insert(known, std::move(finding));
  } else {
    ++known->occurrences;
    known->first_input_types.merge(finding.first_input_types);
  }
  (is_prompt ? known->in_prompt : known->in_decode) = true;
}

}  // namespace opdiff
