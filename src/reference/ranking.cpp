#include "reference/ranking.h"

#include <numeric>

#include "reference/estimate.h"
#include "reference/indexing.h"

namespace opdiff {
namespace {

// Keeps each claimed index that can be part of a right answer, and gives the other places the best unused indices.
void correct(std::span<const double> keys, std::span<double> answer, bool is_ordered) {
  const int64_t count = std::ssize(answer);
  std::vector<int64_t> ranked(keys.size());
  std::ranges::iota(ranked, 0);
  const auto key_of = [&](int64_t index) { return keys[index]; };
  std::ranges::nth_element(ranked, ranked.begin() + count - 1, {}, key_of);
  ranked.resize(count);
  std::ranges::sort(ranked, {}, key_of);

  const double last_key = keys[ranked.back()];
  int64_t places_for_last_key = std::ranges::count(ranked, last_key, key_of);
  const auto earns_place = [&](double key, int64_t place) {
    if (is_ordered) return key == keys[ranked[place]];
    return key < last_key || (key == last_key && places_for_last_key-- > 0);
  };

  std::vector<bool> used(keys.size());
  std::vector<int64_t> wrong_places;
  for (int64_t place = 0; place < count; ++place) {
    const bool is_in_range = answer[place] >= 0 && answer[place] < static_cast<double>(keys.size());
    const int64_t index = is_in_range ? static_cast<int64_t>(answer[place]) : 0;
    if (is_in_range && !used[index] && earns_place(keys[index], place)) {
      used[index] = true;
    } else {
      wrong_places.push_back(place);
    }
  }
  auto spare = ranked.begin();
  for (const int64_t place : wrong_places) {
    while (used[*spare]) ++spare;
    answer[place] = static_cast<double>(*spare++);
  }
}

Work rank_rows(const Tensor& x, Direction direction, const Tensor& claimed, bool is_ordered) {
  const Dims shape{claimed.shape[0], x.shape[1], x.shape[2], x.shape[3]};
  if (claimed.shape != shape || shape[0] < 1 || shape[0] > x.shape[0]) throw mismatched_shapes();
  const double sign = direction == Direction::ascending ? 1 : -1;
  const auto fill = [=](const Row& row) {
    std::vector<double> keys = x.row(row.i1, row.i2, row.i3);
    if (std::ranges::any_of(keys, [](double key) { return std::isnan(key); })) {
      std::ranges::fill(row.value, NAN);
      return;
    }
    for (double& key : keys) key = is_denormal(key) ? 0 : sign * key;  // A GPU may compare denormals as zeros.
    claimed.read(row.start(), row.value);
    correct(keys, row.value, is_ordered);
  };
  return by_rows(shape, fill, x.shape[0] / shape[0]);
}

}  // namespace

Work sorted_indices(const Tensor& x, Direction direction, const Tensor& claimed) {
  return rank_rows(x, direction, claimed, true);
}

Work selected_indices(const Tensor& x, Direction direction, const Tensor& claimed) {
  return rank_rows(x, direction, claimed, false);
}

}  // namespace opdiff
