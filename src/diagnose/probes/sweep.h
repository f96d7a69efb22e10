#pragma once

#include <functional>

#include "diagnose/probes/sampler.h"

namespace opdiff {

// A recorded op or group with one thing changed.
struct SweepCase {
  std::shared_ptr<const Fragment> source;
  std::string description;
  std::function<std::optional<Fragment>()> make;  // Empty if the change gives no valid ops.
  int threads = 0;
};

// In a seeded order that has the small batches and the layouts first, so that any start of the list is a fair sample.
std::vector<SweepCase> sweep_cases(std::span<const SampledOp> ops, std::span<const Fragment> stretches, uint32_t seed);

}  // namespace opdiff
