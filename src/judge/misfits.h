#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <vector>

#include "tensor/tensor.h"

namespace opdiff {

struct Element {
  int64_t flat = 0;
  double actual = 0;
  double expected = 0;
  double tolerance = 0;

  // The error in tolerances. Infinite for a NaN.
  double severity() const;
  // Breaks ties by position, so that the worst element does not depend on the threads.
  bool is_worse_than(const Element& other) const;
};

// The values of one unknown that agree with every observation so far.
struct Interval {
  double low = -INFINITY;
  double high = INFINITY;

  void narrow(const Interval& other);
  bool empty() const { return !(low <= high); }
  double middle() const { return (low + high) / 2; }
};

// A summary of an op's wrong elements, small enough to keep for any size of tensor.
struct Misfits {
  int64_t count = 0;
  int64_t zero = 0;
  int64_t nan = 0;
  int64_t infinite = 0;
  int64_t stale = 0;        // Still hold what the memory held before.
  int64_t toward_zero = 0;  // Nearer to 0 than they should be, by no more than one step of the output type.
  Interval gain;            // actual = gain * expected
  Interval offset;          // actual = expected + offset
  Element worst;
  double error_squares = 0;
  double expected_squares = 0;

  // Wrong elements arrive in stretches of one row, which may each have a gain of their own.
  int64_t stretches = 0;
  bool stretches_have_gains = true;
  std::array<std::vector<bool>, 4> touched;  // For each dimension, the indices that hold a wrong element.

  void add(const Tensor& output, const Element& element, bool is_stale);
  void merge(const Misfits& other);

 private:
  int64_t last_row_ = -1;
  Interval stretch_gain_;
};

}  // namespace opdiff
