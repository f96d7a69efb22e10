#include "judge/misfits.h"

#include <algorithm>
#include <cfloat>
#include <utility>

namespace opdiff {

double Element::severity() const {
  const double ratio = std::abs(actual - expected) / (tolerance + DBL_MIN);
  return std::isnan(ratio) ? INFINITY : ratio;
}

bool Element::is_worse_than(const Element& other) const {
  const double mine = severity();
  const double theirs = other.severity();
  return mine != theirs ? mine > theirs : flat < other.flat;
}

void Interval::narrow(const Interval& other) {
  low = std::max(low, other.low);
  high = std::min(high, other.high);
}

void Misfits::add(const Tensor& output, const Element& element, bool is_stale) {
  const auto [flat, actual, expected, tolerance] = element;
  if (count++ == 0) {
    worst = element;
    for (int d = 0; d < 4; ++d) touched[d].resize(output.shape[d]);
  } else if (element.is_worse_than(worst)) {
    worst = element;
  }
  const Dims at = position(output.shape, flat);
  for (int d = 0; d < 4; ++d) touched[d][at[d]] = true;

  zero += actual == 0;
  nan += std::isnan(actual);
  infinite += std::isinf(actual);
  stale += is_stale;
  const double error = actual - expected;
  toward_zero +=
      std::abs(actual) < std::abs(expected) && std::abs(error) <= 2 * output.type->roundoff * std::abs(expected);

  constexpr Interval nothing{1, 0};
  const double spread = tolerance * std::max(1 / std::abs(expected), std::abs(actual) / (expected * expected));
  const bool is_number = std::isfinite(error);
  const Interval own_gain =
      is_number && expected != 0 ? Interval{actual / expected - spread, actual / expected + spread} : nothing;
  gain.narrow(own_gain);
  if (const int64_t row = flat / output.shape[0]; std::exchange(last_row_, row) != row) {
    ++stretches;
    stretch_gain_ = {};
  }
  stretch_gain_.narrow(own_gain);
  stretches_have_gains &= !stretch_gain_.empty();
  error_squares += error * error;
  expected_squares += expected * expected;
  offset.narrow(is_number ? Interval{error - 2 * tolerance, error + 2 * tolerance} : nothing);
}

void Misfits::merge(const Misfits& other) {
  if (other.count == 0) return;
  if (count == 0) {
    *this = other;
    return;
  }
  count += other.count;
  zero += other.zero;
  nan += other.nan;
  infinite += other.infinite;
  stale += other.stale;
  toward_zero += other.toward_zero;
  error_squares += other.error_squares;
  expected_squares += other.expected_squares;
  stretches += other.stretches;
  stretches_have_gains &= other.stretches_have_gains;
  gain.narrow(other.gain);
  offset.narrow(other.offset);
  if (other.worst.is_worse_than(worst)) worst = other.worst;
  for (int d = 0; d < 4; ++d)
    std::ranges::transform(touched[d], other.touched[d], touched[d].begin(), std::logical_or());
}

}  // namespace opdiff
