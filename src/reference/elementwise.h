#pragma once

#include "reference/curves.h"
#include "reference/work.h"

namespace opdiff {

enum class Binary { add, subtract, multiply, divide };

// Each operand is repeated to fill `shape`.
Work binary(Binary operation, const Tensor& a, const Tensor& b, const Dims& shape);

// Row (i1, i2, i3) of x plus the row of `table` that ids[i1, i2] names.
Work add_indexed_rows(const Tensor& x, const Tensor& table, const Tensor& ids);

// Each row of x is a square grid. The same row of `across` adds a term to each of its columns, and that of `down` to
// each of its lines.
Work add_grid_terms(const Tensor& x, const Tensor& across, const Tensor& down);

// curve(x)
Work unary(const Tensor& x, Curve curve);

// gate_curve(gate) * x_curve(x)
Work gated(const Tensor& gate, Curve gate_curve, const Tensor& x, Curve x_curve);

}  // namespace opdiff
