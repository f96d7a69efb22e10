#include "judge/noise_tests.h"

#include <algorithm>
#include <cmath>

namespace opdiff {
namespace {

// The RMS error that `count` independent elements may have, in standard deviations.
double rms_limit(double margin, int64_t count) { return margin + noise_sigmas / std::sqrt(static_cast<double>(count)); }

// The noise model is an average over elements, so one row or column may be further from it than the whole.
constexpr double overall_margin = 1.5;
constexpr double line_margin = 2.5;

// A sum of symmetric terms passes this many times their root sum of squares less than once in 3e7.
constexpr double gain_sigmas = 6;

}  // namespace

void NoiseTests::add(const Dims& shape, const Expected& expected, const Comparison& comparison) {
  columns_.resize(shape[0]);
  rows_.resize(shape[1] * shape[2] * shape[3]);
  int64_t column = expected.first % shape[0];
  int64_t row = expected.first / shape[0];
  double pull = 0;
  for (size_t i = 0; i < expected.value.size(); ++i, ++column) {
    if (column == shape[0]) column = 0, ++row;
    const double noise = expected.noise[i];
    const double tolerance = comparison.tolerance[i];
    const double error = comparison.actual[i] - expected.value[i];
    if (!(noise > 0 && std::abs(error) <= tolerance && std::isfinite(tolerance))) continue;

    const double slack = tolerance - noise_sigmas * noise;
    const double per_noise = 1 / noise;
    const double z = std::copysign(std::max(std::abs(error) - slack, 0.0), error) * per_noise;
    const double signal = expected.value[i] * per_noise;
    pull += z * signal;
    weight_ += signal * signal;
    for (Squares* line : {&rows_[row], &columns_[column]}) {
      line->sum += z * z;
      ++line->count;
    }
    if (std::abs(z) > worst_severity_) {
      worst_severity_ = std::abs(z);
      worst_ = {expected.first + static_cast<int64_t>(i), comparison.actual[i], expected.value[i], tolerance};
    }
  }
  ++runs_;
  pull_ += pull;
  pull_squares_ += pull * pull;
}

void NoiseTests::merge(const NoiseTests& other) {
  const auto add_lines = [](std::vector<Squares>& mine, const std::vector<Squares>& theirs) {
    mine.resize(std::max(mine.size(), theirs.size()));
    for (size_t i = 0; i < theirs.size(); ++i) mine[i] = {mine[i].sum + theirs[i].sum, mine[i].count + theirs[i].count};
  };
  add_lines(rows_, other.rows_);
  add_lines(columns_, other.columns_);
  if (other.worst_severity_ > worst_severity_) {
    worst_severity_ = other.worst_severity_;
    worst_ = other.worst_;
  }
  runs_ += other.runs_;
  pull_ += other.pull_;
  pull_squares_ += other.pull_squares_;
  weight_ += other.weight_;
}

std::optional<Excess> NoiseTests::find_excess(double gain_allowance) const {
  using enum Excess::Kind;
  if (std::abs(pull_) - gain_allowance * weight_ > gain_sigmas * std::sqrt(pull_squares_)) {
    return Excess{gain, 1 + pull_ / weight_, 0, worst_};
  }
  const auto rms = [](const Squares& line) { return std::sqrt(line.sum / static_cast<double>(line.count)); };
  Squares all;
  for (const Squares& line : rows_) all = {all.sum + line.sum, all.count + line.count};
  if (all.count > 0 && rms(all) > rms_limit(overall_margin, runs_)) return Excess{overall, rms(all), 0, worst_};

  for (const auto& [kind, lines] : {std::pair{row, &rows_}, std::pair{column, &columns_}}) {
    for (int64_t i = 0; i < std::ssize(*lines); ++i) {
      const Squares& line = (*lines)[i];
      if (line.count > 0 && rms(line) > rms_limit(line_margin, line.count)) return Excess{kind, rms(line), i, worst_};
    }
  }
  return std::nullopt;
}

}  // namespace opdiff
