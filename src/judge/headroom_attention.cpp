// Flash attention divides by the softmax's total last. Until then its sum of values grows with the number of keys
// that score near the best, and it may be float16 whatever precision the op asks for.
#include "judge/headroom_attention.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/parallel.h"
#include "judge/headroom_product.h"
#include "judge/headroom_scan.h"

namespace opdiff {
namespace {

constexpr int64_t sampled_queries = 4;

struct Operands {
  Tensor query, key, value, mask;
  float scale, soft_cap;
  bool has_position_bias;

  bool fit() const {
    const auto shares_heads = [&](const Tensor& shared) {
      return holds_reals(shared) && query.shape[2] % shared.shape[2] == 0 && query.shape[3] % shared.shape[3] == 0;
    };
    return holds_reals(query) && shares_heads(key) && shares_heads(value) && key.shape[0] == query.shape[0] &&
           key.shape[1] == value.shape[1] &&
           (!mask || (holds_reals(mask) && mask.shape[0] >= key.shape[1] && mask.shape[1] >= query.shape[1]));
  }

  std::vector<float> mask_of(const Dims& at) const {
    std::vector<float> terms(key.shape[1]);
    if (mask) mask.read({0, at[1], at[2] % mask.shape[2], at[3] % mask.shape[3]}, terms);
    return terms;
  }

  // A cache is mostly cells that no query sees, and those may hold anything.
  void drop_unused_keys() {
    int64_t used = 0;
    for (int64_t batch = 0; batch < query.shape[3]; ++batch) {
      for (const int64_t row : spread(query.shape[1], sampled_queries)) {
        const std::vector<float> terms = mask_of({0, row, 0, batch});
        int64_t end = std::ssize(terms);
        while (end > used && terms[end - 1] == -INFINITY) --end;
        used = end;
      }
    }
    key.shape[1] = value.shape[1] = used;
  }
};

double largest_in(const Tensor& tensor) {
  return std::ranges::max(extents_of_rows(tensor), {}, &Extent::largest).largest;
}

// Follows the online softmax of the query that starts at `at`.
double largest_sum_of_values(const Operands& in, const Dims& at) {
  const auto read_shared = [&](const Tensor& from, int64_t row, std::span<float> values) {
    from.read({0, row, at[2] * from.shape[2] / in.query.shape[2], at[3] * from.shape[3] / in.query.shape[3]}, values);
  };
  std::vector<float> query(in.query.shape[0]), key(query.size()), value(in.value.shape[0]), sums(value.size());
  in.query.read(at, query);
  const std::vector<float> mask = in.mask_of(at);
  float top = -INFINITY;
  double largest = 0;
  for (int64_t row = 0; row < in.key.shape[1]; ++row) {
    if (mask[row] == -INFINITY) continue;
    read_shared(in.key, row, key);
    read_shared(in.value, row, value);
    float score = in.scale * std::transform_reduce(query.begin(), query.end(), key.begin(), 0.0F);
    if (in.soft_cap != 0) score = in.soft_cap * std::tanh(score / in.soft_cap);
    if (!in.has_position_bias) score += mask[row];  // Such a bias thins the keys out, so this errs on the high side.
    const float kept = std::exp(std::min(top - score, 0.0F));
    top = std::max(top, score);
    const float weight = std::exp(score - top);
    for (size_t i = 0; i < sums.size(); ++i) sums[i] = sums[i] * kept + weight * value[i];
    largest = std::max(largest, extent_of(sums).largest);
  }
  return largest;
}

double largest_sum_of_values(const Operands& in) {
  const std::vector<int64_t> queries = spread(in.query.shape[1], sampled_queries);
  const Dims sample{1, std::ssize(queries), in.query.shape[2], in.query.shape[3]};
  std::vector<double> largest(element_count(sample));
  parallel_for(std::ssize(largest), [&](int64_t task, int) {
    const Dims at = position(sample, task);
    largest[task] = largest_sum_of_values(in, {0, queries[at[1]], at[2], at[3]});
  });
  return std::ranges::max(largest);
}

}  // namespace

RangeUse range_of_attention(const Op& op) {
  Operands in{op.inputs[0],     op.inputs[1],     op.inputs[2],        op.inputs[3],
              op.real_param(0), op.real_param(2), op.real_param(1) > 0};
  if (!in.fit()) return {};
  in.drop_unused_keys();
  if (in.key.size() == 0) return {};

  RangeUse use{.largest_input = largest_in(in.query)};
  if (const bool may_sum_scores_in_float16 = op.params[3] == 0; may_sum_scores_in_float16) {
    use.largest_sum = range_of_product({.weights = in.key, .activations = in.query}).largest_sum;
  }
  // What is already float16 was looked at where it was converted.
  if (in.key.type != &types::f16) use.largest_input = std::max(use.largest_input, largest_in(in.key));
  double bound = 0;
  std::vector<double> losses;
  const std::vector<Extent> values = extents_of_rows(in.value);
  for (auto head = values.begin(); head != values.end(); head += in.value.shape[1]) {
    double total = 0;
    for (const Extent& row : std::span(head, in.value.shape[1])) {
      total += row.largest;
      if (in.value.type == &types::f16 || row.norm == 0) continue;
      use.largest_input = std::max(use.largest_input, row.largest);
      losses.push_back(row.subnormal_norm / row.norm);
    }
    bound = std::max(bound, total);
  }
  use.loss = median(std::move(losses));
  if (bound >= float16_near_limit) use.largest_sum = std::max(use.largest_sum, largest_sum_of_values(in));
  return use;
}

}  // namespace opdiff
