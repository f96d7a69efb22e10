// Reading every weight would cost as much as judging the op. So a sample of the weights screens the tokens, and
// running sums are computed for the few that could come near the limit.
#include "judge/headroom_product.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/parallel.h"
#include "judge/headroom_scan.h"
#include "reference/dense.h"

namespace opdiff {
namespace {

constexpr int64_t sampled_rows = 8;
// How much longer than the longest sampled row of weights the screen expects any row to be.
constexpr double unsampled_margin = 4;

// A row of activations.
struct Token {
  Dims start;
  Extent extent;
  double largest_result = 0;
};

// By where their matrix of weights starts. Empty if the shapes do not fit.
using TokensByMatrix = std::map<Dims, std::vector<Token>>;

TokensByMatrix tokens_by_matrix(const WatchedProduct& product) {
  const auto& [weights, activations, choices, result, may_sum_in_float16, are_weights_computed] = product;
  const Dims& shape = activations.shape;
  const bool fits = choices ? choices.data != nullptr && choices.type == &types::i32 && choices.rows() == shape[2]
                            : shape[2] % weights.shape[2] == 0 && shape[3] % weights.shape[3] == 0;
  if (!fits || shape[0] != weights.shape[0]) return {};

  const int64_t count = choices ? choices.size() : activations.rows();
  const std::vector<Extent> inputs = extents_of_rows(activations);
  const bool has_hints = may_sum_in_float16 && holds_reals(result) && result.rows() == count;
  const std::vector<Extent> results = has_hints ? extents_of_rows(result) : std::vector<Extent>(count);
  const std::vector<double> experts = choices ? choices.values() : std::vector<double>();
  TokensByMatrix tokens;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t row = choices ? i / choices.shape[0] * shape[1] + i % choices.shape[0] % shape[1] : i;
    const Dims start = row_start(activations, row);
    const Dims matrix =
        choices ? Dims{0, 0, static_cast<int64_t>(experts[i]), 0}
                : Dims{0, 0, start[2] * weights.shape[2] / shape[2], start[3] * weights.shape[3] / shape[3]};
    if (matrix[2] < 0 || matrix[2] >= weights.shape[2]) return {};
    if (!inputs[row].is_finite) continue;  // The damage was done before this op.
    tokens[matrix].push_back({start, inputs[row], results[i].is_finite ? results[i].largest : INFINITY});
  }
  return tokens;
}

// Rows that were read into one packed matrix.
class Rows {
 public:
  explicit Rows(const Tensor& tensor) : tensor_(tensor) {}

  Extent add(const Dims& start) {
    values.resize(values.size() + tensor_.shape[0]);
    const auto row = std::span(values).last(tensor_.shape[0]);
    tensor_.read(start, row);
    return extent_of(row);
  }

  Matrix matrix() const { return {values.data(), std::ssize(values) / tensor_.shape[0], tensor_.shape[0]}; }

  std::vector<float> values;

 private:
  const Tensor& tensor_;
};

// Adds the relative errors that flushing causes in a sample of the tokens' results.
void add_losses(const WatchedProduct& product, Rows weights, std::span<const Token> tokens,
                std::vector<double>& losses) {
  Rows activations(product.activations);
  for (const int64_t pick : spread(std::ssize(tokens), sampled_rows)) activations.add(tokens[pick].start);
  const int64_t width = weights.matrix().rows;
  std::vector<double> exact(width * activations.matrix().rows);
  std::vector<double> flushed(exact.size());
  rough_dot_rows(weights.matrix(), activations.matrix(), exact.data());
  flush_subnormals(weights.values);
  flush_subnormals(activations.values);
  rough_dot_rows(weights.matrix(), activations.matrix(), flushed.data());
  for (int64_t first = 0; first < std::ssize(exact); first += width) {
    double squares = 0;
    double error_squares = 0;
    for (int64_t i = first; i < first + width; ++i) {
      const bool is_sum_lost = product.may_sum_in_float16 && std::abs(flushed[i]) < float16_smallest_normal;
      const double error = exact[i] - (is_sum_lost ? 0 : flushed[i]);
      squares += exact[i] * exact[i];
      error_squares += error * error;
    }
    if (squares > 0 && std::isfinite(squares + error_squares)) losses.push_back(std::sqrt(error_squares / squares));
  }
}

// No part of a sum exceeds the product of its two rows' norms. If too many tokens pass that screen, those with the
// largest results and those with the largest norms share the places.
std::vector<Token> suspects_among(std::vector<Token> tokens, double weight_norm) {
  std::erase_if(tokens, [&](const Token& token) {
    return std::max(token.largest_result, token.extent.norm * weight_norm * unsampled_margin) < float16_near_limit;
  });
  if (std::ssize(tokens) > running_columns) {
    const auto half = tokens.begin() + running_columns / 2;
    std::ranges::nth_element(tokens, half, std::greater(), &Token::largest_result);
    std::ranges::nth_element(half, tokens.begin() + running_columns, tokens.end(), std::greater(),
                             [](const Token& token) { return token.extent.norm; });
    tokens.resize(running_columns);
  }
  return tokens;
}

double largest_sum(const WatchedProduct& product, const Dims& matrix, std::span<const Token> suspects) {
  if (suspects.empty()) return 0;
  const Tensor& weights = product.weights;
  const int64_t length = weights.shape[0];
  std::vector<float> columns(length * running_columns);
  std::vector<float> values(length);
  double token_norm = 0;
  for (int64_t n = 0; n < std::ssize(suspects); ++n) {
    product.activations.read(suspects[n].start, values);
    for (int64_t k = 0; k < length; ++k) columns[k * running_columns + n] = values[k];
    token_norm = std::max(token_norm, suspects[n].extent.norm);
  }

  constexpr int64_t rows_per_task = 16 * running_rows;
  std::vector<double> largest(worker_count());
  parallel_for(divide_up(weights.shape[1], rows_per_task), [&](int64_t task, int worker) {
    std::vector<float> block(running_rows * length);
    int64_t filled = 0;
    const int64_t end = std::min((task + 1) * rows_per_task, weights.shape[1]);
    for (int64_t row = task * rows_per_task; row < end; ++row) {
      const auto slot = std::span(block).subspan(filled * length, length);
      weights.read({0, row, matrix[2], matrix[3]}, slot);
      const Extent extent = extent_of(slot);
      filled += extent.is_finite && extent.norm * token_norm >= std::max(float16_near_limit, largest[worker]);
      if (filled == running_rows || (filled > 0 && row + 1 == end)) {
        std::ranges::fill(std::span(block).subspan(filled * length), 0);
        largest[worker] = std::max<double>(largest[worker], largest_running_sum(block, columns));
        filled = 0;
      }
    }
  });
  return std::ranges::max(largest);
}

}  // namespace

RangeUse range_of_product(const WatchedProduct& product) {
  const Tensor& weights = product.weights;
  if (!holds_reals(weights) || !holds_reals(product.activations)) return {};
  RangeUse use;
  if (product.are_weights_computed && !weights.type->is_quantised() && weights.type != &types::f16) {
    use.largest_input = std::ranges::max(extents_of_rows(weights), {}, &Extent::largest).largest;
  }
  std::vector<double> losses;
  for (auto& [matrix, tokens] : tokens_by_matrix(product)) {
    for (const Token& token : tokens) use.largest_input = std::max(use.largest_input, token.extent.largest);
    Rows sample(weights);
    double weight_norm = 0;
    for (const int64_t row : spread(weights.shape[1], sampled_rows)) {
      weight_norm = std::max(weight_norm, sample.add({0, row, matrix[2], matrix[3]}).norm);
    }
    add_losses(product, std::move(sample), tokens, losses);
    if (!product.may_sum_in_float16) continue;
    use.largest_sum =
        std::max(use.largest_sum, largest_sum(product, matrix, suspects_among(std::move(tokens), weight_norm)));
  }
  use.loss = median(std::move(losses));
  return use;
}

}  // namespace opdiff
