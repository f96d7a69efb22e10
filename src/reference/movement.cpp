#include "reference/movement.h"

#include <cmath>

#include "base/parallel.h"
#include "reference/indexing.h"
#include "reference/stretches.h"

namespace opdiff {
namespace {

constexpr int64_t nowhere = -1;

int64_t wrapped(int64_t index, int64_t period) { return (index % period + period) % period; }

int64_t source_index(int64_t index, int64_t extent, Border border) {
  if (index >= 0 && index < extent) return index;
  if (border == Border::zeros) return nowhere;
  if (border == Border::wrap || extent == 1) return wrapped(index, extent);
  const int64_t phase = wrapped(index, 2 * (extent - 1));
  return phase < extent ? phase : 2 * (extent - 1) - phase;
}

}  // namespace

Work convert(const Tensor& x, const Type& type) {
  const bool truncates = type.kind == Type::Kind::integer && x.type != &type;
  const double limit = truncates ? std::ldexp(1, static_cast<int>(8 * type.block_bytes - 1)) : 0;
  return by_stretches(x.size(), [=](const Stretch& stretch) {
    x.read_flat(stretch.first, stretch.value);
    if (!truncates) return;
    for (double& value : stretch.value) value = value > -limit - 1 && value < limit ? std::trunc(value) : NAN;
  });
}

Work gather_rows(const Tensor& table, const Tensor& indices) {
  if (indices.shape != Dims{indices.shape[0], table.shape[2], table.shape[3], 1}) throw mismatched_shapes();
  const Dims shape{table.shape[0], indices.shape[0], table.shape[2], table.shape[3]};
  return by_rows(shape, [=, chosen = checked_indices(indices, table.shape[1])](const Row& row) {
    table.read({0, chosen[flat_index(indices.shape, {row.i1, row.i2, row.i3, 0})], row.i2, row.i3}, row.value);
  });
}

Work concatenate(const std::vector<Tensor>& parts, int dimension) {
  if (parts.empty() || dimension < 0 || dimension > 3) throw mismatched_shapes();
  Dims shape = parts.front().shape;
  shape[dimension] = 0;
  for (const Tensor& part : parts) {
    for (int d = 0; d < 4; ++d) {
      if (d != dimension && part.shape[d] != shape[d]) throw mismatched_shapes();
    }
    shape[dimension] += part.shape[dimension];
  }
  return by_rows(shape, [=](const Row& row) {
    Dims at = row.start();  // Relative to the next part.
    for (const Tensor& part : parts) {
      const int64_t extent = part.shape[dimension];
      if (dimension == 0) {
        if (extent > 0) part.read(row.start(), row.value.subspan(-at[0], extent));
      } else if (at[dimension] < extent) {
        return part.read(at, row.value);
      }
      at[dimension] -= extent;
    }
  });
}

Work extend(const Tensor& x, const Dims& shape, const Dims& origin, Border border) {
  if (!x || (x.size() == 0 && border != Border::zeros)) throw mismatched_shapes();
  std::array<std::vector<int64_t>, 4> sources;
  for (int d = 0; d < 4; ++d) {
    for (int64_t i = 0; i < shape[d]; ++i) sources[d].push_back(source_index(i - origin[d], x.shape[d], border));
  }
  return by_rows(shape, [=, sources = std::move(sources)](const Row& row) {
    const Dims at{0, sources[1][row.i1], sources[2][row.i2], sources[3][row.i3]};
    if (std::ranges::contains(at, nowhere)) return;
    const std::vector<double> source = x.row(at[1], at[2], at[3]);
    std::ranges::transform(sources[0], row.value.begin(), [&](int64_t i) { return i == nowhere ? 0 : source[i]; });
  });
}

Work keep_diagonals(const Tensor& x, int64_t lowest, int64_t highest, double filler) {
  return by_rows(x.shape, [=](const Row& row) {
    x.read(row.start(), row.value);
    for (int64_t i = 0; i < x.shape[0]; ++i) {
      if (i - row.i1 < lowest || i - row.i1 > highest) row.value[i] = filler;
    }
  });
}

Work split_windows(const Tensor& x, int64_t side) {
  if (side < 1 || x.shape[3] != 1) throw mismatched_shapes();
  const int64_t across = divide_up(x.shape[1], side);
  return by_rows({x.shape[0], side, side, across * divide_up(x.shape[2], side)}, [=](const Row& row) {
    const Dims at{0, row.i3 % across * side + row.i1, row.i3 / across * side + row.i2, 0};
    if (at[1] < x.shape[1] && at[2] < x.shape[2]) x.read(at, row.value);
  });
}

Work join_windows(const Tensor& windows, int64_t width, int64_t height) {
  const int64_t side = windows.shape[1];
  if (side < 1 || windows.shape[2] != side) throw mismatched_shapes();
  const int64_t across = divide_up(width, side);
  if (windows.shape[3] < across * divide_up(height, side)) throw mismatched_shapes();
  return by_rows({windows.shape[0], width, height, 1}, [=](const Row& row) {
    windows.read({0, row.i1 % side, row.i2 % side, row.i2 / side * across + row.i1 / side}, row.value);
  });
}

Work relative_positions(const Tensor& table, int64_t count) {
  if (table.size() == 0 || table.shape[1] < 2 * count - 1) throw mismatched_shapes();
  return by_rows({table.shape[0], count, count, 1},
                 [=](const Row& row) { table.read({0, row.i2 - row.i1 + count - 1, 0, 0}, row.value); });
}

}  // namespace opdiff
