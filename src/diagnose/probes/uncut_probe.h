#pragma once

#include "diagnose/results.h"
#include "engines/rig.h"

namespace opdiff {

struct UncutProbe {
  int threads = 0;
  // Further runs, in case of a race between ops, take no more than this.
  std::chrono::milliseconds patience{};
};

struct UncutResults {
  std::vector<Finding> findings;
  std::map<std::string, int64_t> right_groups;  // Whose results differ from those of their ops alone, by their ops.
  std::vector<std::string> unjudged_groups;     // Each with its reason.
};

// Runs the rig's ops as one graph and one at a time. Where the results differ by a bit, bisects to the groups that
// cannot be cut without a change, and judges those.
UncutResults probe_uncut(Rig& rig, const UncutProbe& probe);

}  // namespace opdiff
