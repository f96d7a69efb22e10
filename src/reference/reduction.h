#pragma once

#include "reference/work.h"

namespace opdiff {

Work sum_all(const Tensor& x);
Work sum_rows(const Tensor& x);
Work mean_rows(const Tensor& x);

// Along each row, inclusive.
Work cumulative_sum(const Tensor& x);

Work count_equal(const Tensor& a, const Tensor& b);

}  // namespace opdiff
