#pragma once

#include "diagnose/results.h"
#include "engines/rig.h"

namespace opdiff {

// Runs these ops on the device with the probe that suits the finding. Returns whatever fault shows, be it another.
std::optional<Finding> any_fault(const Finding& like, const Fragment& ops, Rig& rig, const std::string& device);

// The same, if it is the finding's own bug.
std::optional<Finding> same_fault(const Finding& like, const Fragment& ops, Rig& rig, const std::string& device);

// The same fault, from the finding's own evidence.
std::optional<Finding> recurrence(const Finding& finding, Rig& rig, const std::string& device);

}  // namespace opdiff
