// Names that every form of report shares.
#pragma once

#include <array>
#include <string_view>
#include <utility>

#include "diagnose/results.h"

namespace opdiff {

inline std::string_view name_of(Verdict verdict) {
  return std::to_array<std::string_view>({"pass", "fail", "inconclusive"})[std::to_underlying(verdict)];
}

inline std::string_view name_of(OptimisedRun::Outputs outputs) {
  return std::to_array<std::string_view>(
      {"not-compared", "identical", "within-rounding", "unsettled"})[std::to_underlying(outputs)];
}

inline std::string_view name_of(FaultKind kind) {
  return std::to_array<std::string_view>({"wrong-value", "non-finite", "crash", "hang", "fusion", "stray-write",
                                          "uninitialised-read", "flaky", "wrong-shape",
                                          "lost-accuracy"})[std::to_underlying(kind)];
}

}  // namespace opdiff
