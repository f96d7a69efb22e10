#pragma once

#include <vector>

#include "reference/work.h"

namespace opdiff {

// What turns a head's scores into logits. Scores are [keys, queries, heads, batches].
struct Logits {
  double scale = 1;
  double soft_cap = 0;         // If not 0, a scaled score s becomes soft_cap * tanh(s / soft_cap).
  Tensor mask;                 // Added after that, if present. It repeats over heads and batches.
  std::vector<double> slopes;  // Multiply the mask, by head (ALiBi). Empty means 1.
  Tensor sinks;                // If present, one more logit for each head, whose probability is dropped.

  void require_fit_for(const Dims& scores) const;
  // The mask's terms for the query that starts at `start`.
  void read_mask(const Dims& start, std::span<double> terms) const;
};

// Turns one query's scores into probabilities, and their errors from absolute ones in the scores into absolute ones
// in the logits, with the float32 errors of this step added. A row with no open key and no sink becomes NaN.
void scores_to_probabilities(const Logits& logits, int64_t head, std::span<const double> mask_terms,
                             std::span<double> scores, std::span<double> errors);

Work softmax(const Tensor& scores, Logits logits);

}  // namespace opdiff
