#include "reference/elementwise.h"

#include <utility>

#include "reference/estimate.h"
#include "reference/indexing.h"
#include "reference/stretches.h"

namespace opdiff {
namespace {

// The operands arrive in the row's value and slack.
template <Estimate (*operation)(Estimate, Estimate)>
void combine(const Row& row) {
  for (size_t i = 0; i < row.value.size(); ++i) {
    const Estimate result = operation({row.value[i]}, {row.slack[i]});
    row.value[i] = result.value;
    row.slack[i] = result.slack;
  }
}

void read_repeated(const Tensor& x, const Row& row, std::span<double> values) {
  const auto width = static_cast<size_t>(x.shape[0]);
  x.read({0, row.i1 % x.shape[1], row.i2 % x.shape[2], row.i3 % x.shape[3]}, values.first(width));
  for (size_t filled = width; filled < values.size(); filled *= 2) {
    std::copy_n(values.begin(), std::min(filled, values.size() - filled), &values[filled]);
  }
}

}  // namespace

Work binary(Binary operation, const Tensor& a, const Tensor& b, const Dims& shape) {
  if (!tiles(a.shape, shape) || !tiles(b.shape, shape)) throw mismatched_shapes();
  constexpr std::array combiners{combine<estimate::sum>, combine<estimate::difference>, combine<estimate::product>,
                                 combine<estimate::quotient>};
  return by_rows(shape, [=, combiner = combiners[std::to_underlying(operation)]](const Row& row) {
    read_repeated(a, row, row.value);
    read_repeated(b, row, row.slack);
    combiner(row);
  });
}

Work add_indexed_rows(const Tensor& x, const Tensor& table, const Tensor& ids) {
  if (table.shape[0] != x.shape[0] || ids.shape != Dims{x.shape[1], x.shape[2], 1, 1}) throw mismatched_shapes();
  return by_rows(x.shape, [=, chosen = checked_indices(ids, table.shape[1])](const Row& row) {
    x.read(row.start(), row.value);
    table.read({0, chosen[row.i1 + row.i2 * x.shape[1]], 0, 0}, row.slack);
    combine<estimate::sum>(row);
  });
}

Work add_grid_terms(const Tensor& x, const Tensor& across, const Tensor& down) {
  const int64_t side = across.shape[0];
  if (across.shape != down.shape || x.shape[0] != side * side || x.rows() != across.rows()) throw mismatched_shapes();
  return by_rows(x.shape, [=](const Row& row) {
    const Dims at = position(across.shape, flat_index(x.shape, row.start()) / side);
    const std::vector<double> columns = across.row(at[1], at[2], at[3]);
    const std::vector<double> lines = down.row(at[1], at[2], at[3]);
    x.read(row.start(), row.value);
    for (int64_t i = 0; i < x.shape[0]; ++i) {
      const double column = columns[i % side];
      const double line = lines[i / side];
      // Two additions, in either order.
      row.slack[i] = 2 * float32_ulp * (std::abs(row.value[i]) + std::abs(column) + std::abs(line)) + 3 * flush_error;
      row.value[i] += column + line;
    }
  });
}

Work unary(const Tensor& x, Curve curve) {
  return by_stretches(x.size(), [=, curve = std::move(curve)](const Stretch& stretch) {
    x.read_flat(stretch.first, stretch.value);
    curve(stretch.value, stretch.slack);
  });
}

Work gated(const Tensor& gate, Curve gate_curve, const Tensor& x, Curve x_curve) {
  if (gate.shape != x.shape) throw mismatched_shapes();
  return by_stretches(
      x.size(), [=, gate_curve = std::move(gate_curve), x_curve = std::move(x_curve)](const Stretch& s) {
        std::vector<double> factor(s.value.size());
        std::vector<double> factor_slack(s.value.size());
        gate.read_flat(s.first, s.value);
        gate_curve(s.value, s.slack);
        x.read_flat(s.first, factor);
        x_curve(factor, factor_slack);
        for (size_t i = 0; i < factor.size(); ++i) {
          const Estimate result = estimate::product({s.value[i], s.slack[i]}, {factor[i], factor_slack[i]});
          s.value[i] = result.value;
          s.slack[i] = result.slack;
        }
      });
}

}  // namespace opdiff
