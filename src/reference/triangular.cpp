#include "reference/triangular.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "reference/budget.h"
#include "reference/shapes.h"

namespace opdiff {
namespace {

constexpr double division_error = 5 * float32_roundoff;  // Vulkan allows 2.5 ulp.

struct Matrix {
  Matrix(int64_t rows, int64_t width) : width(width), elements(rows * width) {}
  std::span<double> row(int64_t index) { return std::span(elements).subspan(index * width, width); }

  int64_t width;
  std::vector<double> elements;
};

// Forward substitution of the row whose coefficients, up to the diagonal, are given.
void substitute(std::span<const double> coefficients, Matrix& x) {
  const int64_t last = std::ssize(coefficients) - 1;
  const std::span<double> row = x.row(last);
  for (int64_t i = 0; i < last; ++i) {
    const double coefficient = coefficients[i];
    const std::span<const double> solved = x.row(i);
    for (int64_t j = 0; j < x.width; ++j) row[j] -= coefficient * solved[j];
  }
  for (double& element : row) element /= coefficients[last];
}

// sum += size(weights)^T size(matrix)
template <typename Size>
void add_sizes(std::span<const double> weights, Matrix& matrix, std::span<double> sum, Size size) {
  for (int64_t i = 0; i < std::ssize(weights); ++i) {
    const double weight = size(weights[i]);
    const std::span<const double> row = matrix.row(i);
    for (int64_t j = 0; j < matrix.width; ++j) sum[j] += weight * size(row[j]);
  }
}

void bound_residual(std::span<const double> coefficients, Matrix& x, std::span<double> residual) {
  const int64_t terms = std::ssize(coefficients);
  const double error = float32_sum_error(terms) + division_error;
  // Any of the terms, or the quotient, may be flushed to zero.
  const double flushed =
      (static_cast<double>(terms) + std::abs(coefficients.back())) * std::numeric_limits<float>::min();
  add_sizes(coefficients, x, residual, [](double value) { return std::abs(value); });
  for (double& element : residual) element = error * element + flushed;
}

}  // namespace

// A float32 solution leaves a small residual in each equation, and its error is the inverse times that residual.
// The inverse is computed, because a bound that substitutes magnitudes grows exponentially where the inverse does not.
// Equations round independently, so their shares add in quadrature.
Work solve_lower_triangular(const Tensor& lower, const Tensor& right) {
  const auto [width, size, inner_batches, outer_batches] = right.shape;
  require_fit(right && lower.shape == Dims{size, size, inner_batches, outer_batches});
  return {inner_batches * outer_batches, [=](int64_t part, Sink& sink) {
            Matrix x(size, width);
            Matrix residual(size, width);
            Matrix slack(size, width);
            Matrix inverse(size, size);
            right.read_flat(part * size * width, x.elements);
            for (int64_t i = 0; i < size; ++i) {
              std::vector<double> coefficients(i + 1);
              lower.read({0, i, part % inner_batches, part / inner_batches}, coefficients);
              substitute(coefficients, x);
              inverse.row(i)[i] = 1;
              substitute(coefficients, inverse);
              bound_residual(coefficients, x, residual.row(i));
              add_sizes(inverse.row(i).first(i + 1), residual, slack.row(i), [](double v) { return v * v; });
              for (double& element : slack.row(i)) element = std::sqrt(element);
            }
            sink.put({part * size * width, x.elements, slack.elements});
          }};
}

}  // namespace opdiff
