#include "report/headroom_lines.h"

#include <ranges>

namespace opdiff {
namespace {

constexpr int64_t most_lines = 4;

std::string account(const Hazard& hazard) {
  if (hazard.kind == Hazard::Kind::underflow) {
    return std::format("is off by {:.0f}% if subnormals flush to 0", 100 * hazard.value);
  }
  const double share = hazard.value / float16_largest;
  return std::format("{} reach {:.5g}, {}", hazard.kind == Hazard::Kind::input ? "inputs" : "sums", hazard.value,
                     hazard.is_certain() ? std::format("{:.3g} times the limit", share)
                                         : std::format("{:.0f}% of the limit", 100 * share));
}

}  // namespace

void add_headroom(Lines& out, const Headroom& headroom) {
  const int64_t count = std::ssize(headroom.hazards());
  if (count == 0) return;
  out.add("  float16 headroom; it is no verdict, but a backend that works in float16 can break here");
  for (const Hazard& hazard : headroom.hazards() | std::views::take(most_lines)) {
    out.add("    {} {}   ({}, step {}{})", hazard.op, account(hazard), hazard.name, hazard.step,
            hazard.occurrences > 1 ? std::format(", the worst of {}", hazard.occurrences) : "");
  }
  if (count > most_lines) out.add("    and {} more, which --json lists", count - most_lines);
}

}  // namespace opdiff
