#include "reference/attention.h"

#include <algorithm>
#include <cmath>

#include "base/parallel.h"
#include "reference/budget.h"
#include "reference/product.h"
#include "reference/shapes.h"

namespace opdiff {
namespace {

using enum Arithmetic;

constexpr int64_t queries_per_part = 64;

// Rounding the scale to float16 stretches every logit alike, and logits that matter differ by up to about 10.
constexpr double attention_gain_allowance = 10 * float16_roundoff;

Arithmetic arithmetic_of_scores(Arithmetic whole, bool float32_scores) {
  if (whole == float16_sums && float32_scores) return float16_products;
  return whole == bfloat16_result ? bfloat16_operands : whole;
}

// Asking for float32 does not bind this sum: ggml's CPU backend keeps it in float16 regardless.
Arithmetic arithmetic_of_mixing(Arithmetic whole) {
  if (!traits(whole).statistical) return float32;
  return whole == float16_products ? float16_products : float16_sums;
}

// Some queries of one head.
class QueryBlock {
 public:
  QueryBlock(const Attention& inputs, Arithmetic arithmetic, const Dims& start, int64_t queries)
      : in_(inputs), arithmetic_(arithmetic), start_(start), queries_(queries) {}

  void run(Sink& sink) {
    find_open_keys();
    Products weights = score();
    const Arithmetic mixing = arithmetic_of_mixing(arithmetic_);
    const Operand values = read_values(mixing);
    const Operand probabilities = Operand::activations(queries_, keys_, mixing, [&](int64_t q, std::span<float> row) {
      std::copy_n(&weights.value[q * keys_], keys_, row.begin());
    });
    Products mixed(values, probabilities, 0, queries_);
    const auto [size, queries, heads, batches] = in_.query.shape;
    for (int64_t q = 0; q < queries_; ++q) {
      add_logit_errors(weights, values, q, mixed);
      const int64_t row =
          in_.heads_are_outer ? start_[2] * queries + start_[1] + q : (start_[1] + q) * heads + start_[2];
      sink.put(mixed.line(q, (start_[3] * queries * heads + row) * mixed.width));
    }
  }

 private:
  Dims start_of_query(int64_t q, int64_t first) const { return {first, start_[1] + q, start_[2], start_[3]}; }

  Dims start_of_key(const Tensor& shared, int64_t key) const {
    const Dims& heads = in_.query.shape;
    return {0, first_key_ + key, start_[2] / (heads[2] / shared.shape[2]), start_[3] / (heads[3] / shared.shape[3])};
  }

  // Most of a cache is masked for every query of the block.
  void find_open_keys() {
    std::vector<double> terms(in_.key.shape[1]);
    int64_t first = std::ssize(terms) - 1;
    int64_t last = 0;
    for (int64_t q = 0; q < queries_; ++q) {
      in_.logits.read_mask(start_of_query(q, 0), terms);
      const auto is_open = [](double term) { return term != -INFINITY; };
      first = std::min(first, std::ranges::find_if(terms, is_open) - terms.begin());
      last = std::max(last, terms.rend() - std::find_if(terms.rbegin(), terms.rend(), is_open));
    }
    first_key_ = first;
    keys_ = std::max<int64_t>(last - first, 1);
  }

  // Returns probabilities, with the errors of their logits.
  Products score() const {
    const Arithmetic scoring = arithmetic_of_scores(arithmetic_, in_.float32_scores);
    const int64_t size = in_.key.shape[0];
    const Operand keys = Operand::weights(*in_.key.type, keys_, size, scoring, [&](int64_t key, std::span<float> row) {
      in_.key.read(start_of_key(in_.key, key), row);
    });
    const Operand queries = Operand::activations(
        queries_, size, scoring, [&](int64_t q, std::span<float> row) { in_.query.read(start_of_query(q, 0), row); },
        traits(scoring).statistical ? types::f16 : types::f32);  // Vulkan finds the codes in float16.
    Products scores(keys, queries, 0, queries_);
    for (double& slack : scores.slack) slack += in_.score_error;

    // A fast tanh, or a logit that is kept in float16, errs relative to the logit itself.
    const bool rounds_logits = in_.logits.soft_cap != 0 || !in_.float32_scores;
    for (size_t i = 0; i < scores.noise.size(); ++i) {
      const double logit_noise = rounds_logits ? float16_roundoff * std::abs(scores.value[i]) / 2 : 0;
      scores.noise[i] = (scores.noise[i] + logit_noise) * std::abs(in_.logits.scale);
    }
    std::vector<double> mask_terms(keys_);
    for (int64_t q = 0; q < queries_; ++q) {
      in_.logits.read_mask(start_of_query(q, first_key_), mask_terms);
      scores_to_probabilities(in_.logits, start_[2], mask_terms, std::span(scores.value).subspan(q * keys_, keys_),
                              std::span(scores.slack).subspan(q * keys_, keys_));
    }
    return scores;
  }

  // One row for each channel, across the keys.
  Operand read_values(Arithmetic mixing) const {
    const int64_t channels = in_.value.shape[0];
    std::vector<float> by_key(keys_ * channels);
    for (int64_t key = 0; key < keys_; ++key) {
      in_.value.read(start_of_key(in_.value, key), std::span(by_key).subspan(key * channels, channels));
    }
    return Operand::weights(*in_.value.type, channels, keys_, mixing, [&](int64_t channel, std::span<float> row) {
      for (int64_t key = 0; key < keys_; ++key) row[key] = by_key[key * channels + channel];
    });
  }

  // An error e in one logit moves the result by e * probability * (that key's value - result). All logits share the
  // query's rounding, so their effects are added as if they agreed.
  void add_logit_errors(const Products& weights, const Operand& values, int64_t q, Products& mixed) const {
    const double sum_error = float32_sum_error(keys_) + 2 * float32_exp_error(1);  // The total, and its rescaling.
    std::vector<float> slack(keys_);
    std::vector<float> noise(keys_);
    for (int64_t key = 0, at = q * keys_; key < keys_; ++key, ++at) {
      slack[key] = static_cast<float>(weights.value[at] * (weights.slack[at] + sum_error));
      if (!weights.noise.empty()) noise[key] = static_cast<float>(weights.value[at] * weights.noise[at]);
    }
    const double coarseness = arithmetic_ == bfloat16_result ? types::bf16.roundoff / float16_roundoff : 1;
    for (int64_t channel = 0, at = q * mixed.width; channel < mixed.width; ++channel, ++at) {
      const double result = mixed.value[at];
      const Deviations moved =
          weighted_deviations(values.row(channel), static_cast<float>(result), slack.data(), noise.data());
      mixed.slack[at] += moved.first + sum_error * std::abs(result);
      if (mixed.noise.empty()) continue;
      // The total, its inverse and the normalised result may each be float16.
      mixed.noise[at] = std::hypot(coarseness * mixed.noise[at], moved.second, float16_roundoff * result);
    }
  }

  const Attention& in_;
  Arithmetic arithmetic_;
  Dims start_;
  int64_t queries_;
  int64_t first_key_ = 0;
  int64_t keys_ = 0;
};

}  // namespace

Work attention(Attention inputs, Arithmetic arithmetic) {
  const auto is_shared = [&](const Tensor& cache) {
    return cache.size() > 0 && inputs.query.shape[2] % cache.shape[2] == 0 &&
           inputs.query.shape[3] % cache.shape[3] == 0;
  };
  require_fit(is_shared(inputs.key) && is_shared(inputs.value) && inputs.key.shape[0] == inputs.query.shape[0] &&
              inputs.key.shape[1] == inputs.value.shape[1]);
  inputs.logits.require_fit_for(
      {inputs.key.shape[1], inputs.query.shape[1], inputs.query.shape[2], inputs.query.shape[3]});
  if (!suits_weights(arithmetic, *inputs.key.type, inputs.key.shape[0])) return {};
  const Dims& shape = inputs.query.shape;
  const Dims blocks{1, divide_up(shape[1], queries_per_part), shape[2], shape[3]};
  const auto run = [=, inputs = std::move(inputs)](int64_t part, Sink& sink) {
    Dims start = position(blocks, part);
    start[1] *= queries_per_part;
    QueryBlock(inputs, arithmetic, start, std::min(queries_per_part, inputs.query.shape[1] - start[1])).run(sink);
  };
  return {element_count(blocks), run, attention_gain_allowance};
}

}  // namespace opdiff
