// Ops whose every output element is an input element or a constant.
#pragma once

#include "reference/work.h"

namespace opdiff {

// The elements of x in flat order, as `type`. Conversion to an integer drops the fraction.
Work convert(const Tensor& x, const Type& type);

// Row (i1, i2, i3) is row (indices[i1, i2, i3], i2, i3) of `table`.
Work gather_rows(const Tensor& table, const Tensor& indices);

// `parts` joined along a dimension.
Work concatenate(const std::vector<Tensor>& parts, int dimension);

// What lies beyond a tensor's ends.
enum class Border { zeros, wrap, reflect };

// A tensor of `shape` with x's first element at `origin`. This pads, repeats and rolls.
Work extend(const Tensor& x, const Dims& shape, const Dims& origin, Border border);

// Keeps x where lowest <= i0 - i1 <= highest, and puts `filler` elsewhere.
Work keep_diagonals(const Tensor& x, int64_t lowest, int64_t highest, double filler);

// Cuts dimensions 1 and 2 into square windows, which dimension 3 counts line by line. Zeros fill those at the edges.
Work split_windows(const Tensor& x, int64_t side);
Work join_windows(const Tensor& windows, int64_t width, int64_t height);

// Row (key, query) is row query - key + count - 1 of `table`.
Work relative_positions(const Tensor& table, int64_t count);

}  // namespace opdiff
