#include "reference/overlay.h"

#include "reference/estimate.h"
#include "reference/indexing.h"
#include "reference/stretches.h"

namespace opdiff {
namespace {

struct Placement {
  int64_t target;  // Flat index in the base.
  int64_t row;
};

enum class Write { replace, add };

// Widens an element's range to take in one more racing write.
Estimate either(Estimate earlier, double other, const Type& type) {
  const Estimate range = between(earlier, {other});
  // A block may get one writer's scale and another's codes.
  return type.is_quantised() || !(range.slack < FLT_MAX) ? Estimate{0, any_value} : range;
}

// `target_of` gives the flat index in `base` for the start of a row.
Work overlay(const Tensor& base, const Tensor& rows, const std::function<int64_t(const Dims&)>& target_of,
             Write write) {
  const int64_t width = rows.shape[0];
  std::vector<Placement> placements(width > 0 ? rows.rows() : 0);
  for (int64_t row = 0; row < std::ssize(placements); ++row) {
    const int64_t target = target_of(position(rows.shape, row * width));
    if (target < 0 || target + width > base.size()) throw NoReference("it writes outside its destination");
    placements[row] = {target, row};
  }
  std::ranges::sort(placements, {}, &Placement::target);

  return by_stretches(base.size(), [=, placements = std::move(placements)](const Stretch& stretch) {
    base.read_flat(stretch.first, stretch.value);
    const int64_t length = std::ssize(stretch.value);
    std::vector<double> incoming;
    int64_t written_until = 0;
    auto next = std::ranges::upper_bound(placements, stretch.first - width, {}, &Placement::target);
    for (; next != placements.end() && next->target < stretch.first + length; ++next) {
      const int64_t start = next->target - stretch.first;
      const int64_t begin = std::max<int64_t>(start, 0);
      const int64_t end = std::min(start + width, length);
      const int64_t first_read = next->row * width + begin - start;
      const bool overlaps = begin < written_until;
      if (write == Write::replace && !overlaps) {
        rows.read_flat(first_read, stretch.value.subspan(begin, end - begin));
      } else {
        if (write == Write::add && overlaps) throw NoReference("the rows that it adds overlap");
        incoming.resize(end - begin);
        rows.read_flat(first_read, incoming);
        for (int64_t i = begin; i < end; ++i) {
          const Estimate held{stretch.value[i], stretch.slack[i]};
          Estimate result{incoming[i - begin]};
          if (write == Write::add) result = estimate::sum(held, result);
          if (i < written_until) result = either(held, result.value, *base.type);
          stretch.value[i] = result.value;
          stretch.slack[i] = result.slack;
        }
      }
      written_until = end;
    }
  });
}

Work overlay_patch(const Tensor& base, const Tensor& patch, const PatchPlace& place, Write write) {
  const auto target_of = [&](const Dims& at) {
    return place.offset + at[1] * place.strides[0] + at[2] * place.strides[1] + at[3] * place.strides[2];
  };
  return overlay(base, patch, target_of, write);
}

}  // namespace

Work scatter_rows(const Tensor& base, const Tensor& rows, const Tensor& indices) {
  if (base.shape != Dims{rows.shape[0], base.shape[1], rows.shape[2], rows.shape[3]}) throw mismatched_shapes();
  if (rows.size() == 0) return overlay(base, rows, {}, Write::replace);
  if (indices.shape[0] != rows.shape[1] || !tiles(indices.shape, {rows.shape[1], rows.shape[2], rows.shape[3], 1})) {
    throw mismatched_shapes();
  }
  const std::vector<int64_t> chosen = checked_indices(indices, base.shape[1]);
  const auto target_of = [&](const Dims& at) {
    const Dims index{at[1], at[2] % indices.shape[1], at[3] % indices.shape[2], 0};
    return flat_index(base.shape, {0, chosen[flat_index(indices.shape, index)], at[2], at[3]});
  };
  return overlay(base, rows, target_of, Write::replace);
}

Work set_patch(const Tensor& base, const Tensor& patch, const PatchPlace& place) {
  return overlay_patch(base, patch, place, Write::replace);
}

Work add_patch(const Tensor& base, const Tensor& patch, const PatchPlace& place) {
  return overlay_patch(base, patch, place, Write::add);
}

}  // namespace opdiff
