#pragma once

#include <chrono>
#include <functional>

#include "diagnose/results.h"

namespace opdiff {

// Returns the fault, with those ops as its evidence, if they show it.
using FaultTest = std::function<std::optional<Finding>(const Fragment& ops)>;

// Takes ops, rows, columns, heads and batches from the evidence for as long as the fault shows and time lasts.
Finding shrink(Finding fault, const FaultTest& shows, std::chrono::steady_clock::time_point deadline);

}  // namespace opdiff
