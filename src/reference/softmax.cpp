#include "reference/softmax.h"

#include <algorithm>
#include <cmath>

#include "reference/budget.h"
#include "reference/dense.h"
#include "reference/shapes.h"

namespace opdiff {

void Logits::require_fit_for(const Dims& scores) const {
  require_fit(!mask || (mask.size() > 0 && mask.shape[0] >= scores[0] && mask.shape[1] >= scores[1]));
  require_fit(!sinks || (sinks.size() > 0 && sinks.shape[0] >= scores[2]));
}

void Logits::read_mask(const Dims& start, std::span<double> terms) const {
  if (!mask) return static_cast<void>(std::ranges::fill(terms, 0));
  mask.read({start[0], start[1], start[2] % mask.shape[2], start[3] % mask.shape[3]}, terms);
  if (slopes.empty()) return;
  for (double& term : terms) term *= slopes[start[2]];
}

void scores_to_probabilities(const Logits& logits, int64_t head, std::span<const double> mask_terms,
                             std::span<double> scores, std::span<double> errors) {
  // A slope is a float32 power, with an exponent of up to twice the number of heads.
  const double mask_error =
      float32_roundoff * (logits.slopes.empty() ? 2 : 32 + 16 * static_cast<double>(logits.slopes.size()));
  // GPUs build tanh from two exponentials, so near 0 its error is absolute.
  const double cap_error = 16 * float32_roundoff * std::abs(logits.soft_cap);
  const double sink = logits.sinks ? logits.sinks.at({head, 0, 0, 0}) : -INFINITY;

  for (double& score : scores) score *= logits.scale;
  if (logits.soft_cap != 0) {
    for (double& score : scores) score = logits.soft_cap * std::tanh(score / logits.soft_cap);
  }
  double top = sink;
  for (size_t i = 0; i < scores.size(); ++i) {
    errors[i] = errors[i] * std::abs(logits.scale) + cap_error + 4 * float32_roundoff * std::abs(scores[i]) +
                mask_error * std::abs(mask_terms[i]);
    scores[i] += mask_terms[i];
    top = std::max(top, scores[i]);
  }
  for (size_t i = 0; i < scores.size(); ++i) {
    scores[i] -= top;
    errors[i] = scores[i] == -INFINITY ? 0 : errors[i] + float32_exp_error(scores[i]);
  }
  exp_in_place(scores);
  const double inverse_total = 1 / std::ranges::fold_left(scores, std::exp(sink - top), std::plus());
  for (double& score : scores) score *= inverse_total;
}

Work softmax(const Tensor& scores, Logits logits) {
  logits.require_fit_for(scores.shape);
  return by_rows(scores.shape, [=, logits = std::move(logits)](const Row& row) {
    std::vector<double> mask_terms(row.value.size());
    logits.read_mask(row.start(), mask_terms);
    scores.read(row.start(), row.value);
    scores_to_probabilities(logits, row.i2, mask_terms, row.value, row.slack);

    // The total errs by its terms' mean error, by its own rounding and by the sink's exponential.
    double total_error = float32_sum_error(std::ssize(row.value)) + 2 * float32_exp_error(1);
    for (size_t i = 0; i < row.value.size(); ++i) total_error += row.value[i] * row.slack[i];
    for (size_t i = 0; i < row.value.size(); ++i) {
      row.slack[i] = row.value[i] * (row.slack[i] + total_error) + types::f32.smallest_normal;
    }
  });
}

}  // namespace opdiff
