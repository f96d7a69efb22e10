#include "reference/reduction.h"

#include "reference/estimate.h"
#include "reference/indexing.h"
#include "reference/sequence.h"

namespace opdiff {
namespace {

class Total {
 public:
  void add(double term) {
    sum_ += term;
    magnitude_ += std::abs(term);
    ++count_;
  }

  void add_row(const Tensor& x, const Dims& start) {
    for (const double term : x.row(start[1], start[2], start[3])) add(term);
  }

  Estimate estimate() const {
    return {sum_, float32_sum_error(count_) * magnitude_ + flush_error * static_cast<double>(count_)};
  }

 private:
  double sum_ = 0;
  double magnitude_ = 0;
  int64_t count_ = 0;
};

Dims row_start(const Tensor& x, int64_t row) { return position({1, x.shape[1], x.shape[2], x.shape[3]}, row); }

void put(const Row& row, int64_t i, Estimate result) {
  row.value[i] = result.value;
  row.slack[i] = result.slack;
}

Work reduce_rows(const Tensor& x, Estimate (*finish)(Estimate sum, double count)) {
  const auto fill = [=](const Row& row) {
    Total total;
    total.add_row(x, row.start());
    put(row, 0, finish(total.estimate(), static_cast<double>(x.shape[0])));
  };
  return by_rows({1, x.shape[1], x.shape[2], x.shape[3]}, fill, x.shape[0]);
}

}  // namespace

Work sum_all(const Tensor& x) {
  if (!x) throw mismatched_shapes();
  return by_rows({1, 1, 1, 1}, [=](const Row& row) {
    Total total;
    for (int64_t i = 0; i < x.rows(); ++i) total.add_row(x, row_start(x, i));
    put(row, 0, total.estimate());
  });
}

Work sum_rows(const Tensor& x) {
  return reduce_rows(x, [](Estimate sum, double) { return sum; });
}

Work mean_rows(const Tensor& x) {
  return reduce_rows(x, [](Estimate sum, double count) { return estimate::quotient(sum, {count}); });
}

// CUDA gets the sum before a group of terms by subtracting the group from the sum through it, once for a thread and
// once for a warp. So the rest of the group, which comes later in the row, leaves its rounding errors too.
Work cumulative_sum(const Tensor& x) {
  constexpr int64_t largest_group = 256;  // 64 threads with 4 terms each.
  return by_rows(x.shape, [=](const Row& row) {
    x.read(row.start(), row.value);
    double later = 0;
    for (int64_t i = x.shape[0] - 1; i >= 0; --i) {
      if ((i + 1) % largest_group == 0) later = 0;
      row.slack[i] = later;
      if (std::isfinite(row.value[i])) later += std::abs(row.value[i]);
    }
    Total total;
    float running = 0;
    for (int64_t i = 0; i < x.shape[0]; ++i) {
      running += static_cast<float>(row.value[i]);
      total.add(row.value[i]);
      const auto [value, slack] = total.estimate();
      // The CPU has one accumulator, which equal terms drive further off than the usual bound allows.
      const double drift = std::isfinite(running) ? std::abs(running - value) : 0;
      // Each of CUDA's two levels has a scan of up to six steps and a subtraction.
      put(row, i, {value, std::max(slack, drift) + 14 * float32_roundoff * row.slack[i]});
    }
  });
}

Work count_equal(const Tensor& a, const Tensor& b) {
  if (!a || a.shape != b.shape) throw mismatched_shapes();
  int64_t count = 0;
  for (int64_t i = 0; i < a.rows(); ++i) {
    const Dims at = row_start(a, i);
    const std::vector<double> left = a.row(at[1], at[2], at[3]);
    const std::vector<double> right = b.row(at[1], at[2], at[3]);
    for (size_t k = 0; k < left.size(); ++k) count += left[k] == right[k];
  }
  return constant(1, static_cast<double>(count));
}

}  // namespace opdiff
