// Tests for errors that are each small enough to be random rounding, but that are too large or too alike together.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "judge/comparison.h"
#include "judge/misfits.h"

namespace opdiff {

struct Excess {
  enum class Kind { gain, overall, row, column };

  Kind kind = Kind::gain;
  double size = 0;    // The gain, or the RMS error in standard deviations.
  int64_t index = 0;  // Of the row or column.
  Element worst;
};

class NoiseTests {
 public:
  void add(const Dims& shape, const Expected& expected, const Comparison& comparison);
  void merge(const NoiseTests& other);
  std::optional<Excess> find_excess(double gain_allowance) const;

 private:
  struct Squares {
    double sum = 0;
    int64_t count = 0;
  };

  std::vector<Squares> rows_;
  std::vector<Squares> columns_;
  Element worst_;
  double worst_severity_ = 0;

  // A weighted least-squares fit of error = gain * expected. Errors within a run may be alike, so the fit's
  // uncertainty comes from whole runs.
  int64_t runs_ = 0;
  double pull_ = 0;
  double pull_squares_ = 0;
  double weight_ = 0;
};

}  // namespace opdiff
