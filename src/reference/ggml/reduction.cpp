#include "reference/reduction.h"

#include "reference/ggml/rules.h"
#include "reference/ranking.h"

namespace opdiff {
namespace {

// The output has one element, not one row, for each row of the input.
Work argmax(const Op& op, Arithmetic) {
  return sorted_indices(op.inputs[0], Direction::descending, op.output.permuted({1, 0, 2, 3}));
}

Work argsort(const Op& op, Arithmetic) {
  if (op.params[0] != 0 && op.params[0] != 1) throw NoReference("its sort order is unknown");
  return sorted_indices(op.inputs[0], op.params[0] == 0 ? Direction::ascending : Direction::descending, op.output);
}

Work top_k(const Op& op, Arithmetic) { return selected_indices(op.inputs[0], Direction::descending, op.output); }

}  // namespace

Rules ggml_reduction_rules() {
  using enum Arithmetic;
  return {
      {"SUM", "", {float32}, [](const Op& op, Arithmetic) { return sum_all(op.inputs[0]); }},
      {"SUM_ROWS", "", {float32}, [](const Op& op, Arithmetic) { return sum_rows(op.inputs[0]); }},
      {"MEAN", "", {float32}, [](const Op& op, Arithmetic) { return mean_rows(op.inputs[0]); }},
      {"CUMSUM", "", {float32}, [](const Op& op, Arithmetic) { return cumulative_sum(op.inputs[0]); }},
      {"COUNT_EQUAL", "", {exact}, [](const Op& op, Arithmetic) { return count_equal(op.inputs[0], op.inputs[1]); }},
      {"ARGMAX", "", {exact}, argmax},
      {"ARGSORT", "", {exact}, argsort},
      {"TOP_K", "", {exact}, top_k},
  };
}

}  // namespace opdiff
