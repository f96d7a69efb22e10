#include "report/headroom_json.h"

#include <algorithm>
#include <array>
#include <limits>
#include <nlohmann/json.hpp>
#include <utility>

namespace opdiff {

nlohmann::ordered_json headroom_json(const Headroom& headroom) {
  constexpr std::array kind_names{"input", "sum", "underflow"};
  constexpr double largest_sum = std::numeric_limits<float>::max();  // JSON has no infinity.
  auto hazards = nlohmann::ordered_json::array();
  for (const Hazard& hazard : headroom.hazards()) {
    hazards.push_back({{"kind", kind_names[std::to_underlying(hazard.kind)]},
                       {"value", std::min(hazard.value, largest_sum)},
                       {"certain", hazard.is_certain()},
                       {"op", hazard.op},
                       {"name", hazard.name},
                       {"signature", hazard.signature},
                       {"step", hazard.step},
                       {"occurrences", hazard.occurrences}});
  }
  return hazards;
}

}  // namespace opdiff
