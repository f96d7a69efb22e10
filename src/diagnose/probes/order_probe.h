// A backend's optimiser may move an op past another, unless one writes what the other uses. Each op then still computes
// rightly from what it reads, so only the order shows the fault.
#pragma once

#include "diagnose/results.h"
#include "engines/rig.h"

namespace opdiff {

// Looks at the order in which the ops were recorded.
std::optional<Finding> find_misorder(const Fragment& recorded);

// The ops in the order that the program built them in. Each storage gets memory of its own, since the recorded reuse
// of memory holds for the recorded order only.
Fragment as_built(Fragment recorded);

// Asks the backend for its order of the rig's ops, which are as built.
std::optional<Finding> probe_order(Rig& rig);

}  // namespace opdiff
