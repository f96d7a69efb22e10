#include "reference/product.h"

#include <algorithm>
#include <cmath>

#include "base/parallel.h"
#include "tensor/half.h"

namespace opdiff {
namespace {

constexpr double square(double x) { return x * x; }

// The 16-bit type that an arithmetic's imitation rounds both operands to, if any.
const Type* imitated_half(Arithmetic arithmetic) {
  if (arithmetic == Arithmetic::float16_operands) return &types::f16;
  return traits(arithmetic).imitates == Imitates::bfloat16 ? &types::bf16 : nullptr;
}

// Formats whose kernels multiply an offset by the sum of a block of activations.
bool has_offsets(const Type& type) {
  constexpr std::array<std::string_view, 9> names{"q4_0", "q4_1", "q5_0",  "q5_1", "q2_K",
                                                  "q4_K", "q5_K", "iq1_s", "iq1_m"};
  return std::ranges::contains(names, type.name);
}

// The share of a row's values that nearly repeat an earlier one at a fixed distance, as a repetitive prompt makes them.
double repeating_share(std::span<const float> row) {
  constexpr size_t longest_period = 32;
  constexpr double by_chance = 0.1;
  int most = 0;
  for (size_t period = 1; period <= longest_period; ++period) {
    int alike = 0;
    for (size_t k = period; k < row.size(); ++k) alike += std::abs(row[k] - row[k - period]) < 0.15F * std::abs(row[k]);
    most = std::max(most, alike);
  }
  const auto nonzero = static_cast<double>(std::ssize(row) - std::ranges::count(row, 0.0F));
  return most == 0 ? 0 : std::max(0.0, (most / nonzero - by_chance) / (1 - by_chance));
}

}  // namespace

bool suits_weights(Arithmetic arithmetic, const Type& weights, int64_t length) {
  if (arithmetic == Arithmetic::q8_exact_sums) return has_offsets(weights);
  if (arithmetic == Arithmetic::bfloat16_result) return &weights == &types::bf16;
  switch (traits(arithmetic).imitates) {
    case Imitates::q8_blocks_of_32:
      return weights.is_quantised() && length % 32 == 0;
    case Imitates::q8_blocks_of_256:
      return weights.block == 256;
    default:
      return true;
  }
}

// No partial sum exceeds the product of the two rows' norms, and K roundings of that size add up to the root of K.
double Operand::RowFacts::error_per_weight_norm() const {
  return float32_roundoff * (8 + std::sqrt(static_cast<double>(nonzero))) * size.norm;
}

Operand::Operand(int64_t rows, int64_t length, Arithmetic arithmetic)
    : length_(length),
      arithmetic_(arithmetic),
      values_(std::make_unique_for_overwrite<float[]>(rows * length)),
      facts_(rows) {
  if (traits(arithmetic).statistical) size_squares_ = std::make_unique_for_overwrite<float[]>(rows * length);
}

Operand Operand::weights(const Type& type, int64_t rows, int64_t length, Arithmetic arithmetic, const Reader& read) {
  Operand operand(rows, length, arithmetic);
  operand.weight_type_ = &type;
  const Type* half = imitated_half(arithmetic);
  for (int64_t row = 0; row < rows; ++row) {
    read(row, operand.mutable_row(row));
    if (half != nullptr && half != &type) round_to_half(*half, operand.mutable_row(row));
    operand.measure(row);
  }
  return operand;
}

Operand Operand::activations(int64_t rows, int64_t length, Arithmetic arithmetic, const Reader& read,
                             const Type& q8_precision) {
  Operand operand(rows, length, arithmetic);
  const int64_t rows_per_task = divide_up(16384, std::max<int64_t>(length, 1));
  parallel_for(divide_up(rows, rows_per_task), [&](int64_t task, int) {
    for (int64_t row = task * rows_per_task; row < std::min(rows, (task + 1) * rows_per_task); ++row) {
      read(row, operand.mutable_row(row));
      operand.round_activations(row, q8_precision);
      operand.measure(row);
    }
  });
  return operand;
}

void Operand::round_activations(int64_t index, const Type& q8_precision) {
  const std::span<float> values = mutable_row(index);
  RowFacts& facts = facts_[index];
  const ArithmeticTraits& kind = traits(arithmetic_);
  if (const Type* half = imitated_half(arithmetic_)) {
    round_to_half(*half, values);
  } else if (kind.imitates != Imitates::nothing) {
    const std::vector<float> original =
        kind.statistical ? std::vector(values.begin(), values.end()) : std::vector<float>();
    facts.ties = round_to_q8(values, kind.imitates == Imitates::q8_blocks_of_32 ? 32 : 256, q8_precision);
    for (size_t i = 0; i < original.size(); ++i) facts.q8_error_squares += square(original[i] - values[i]);
  }
  facts.nonzero = length_ - std::ranges::count(values, 0.0F);

  if (arithmetic_ != Arithmetic::float16_sums || std::ranges::any_of(values, [](float x) { return x < 0; })) return;
  const double total = std::ranges::fold_left(values, 0.0, std::plus());
  if (total > 1.01) return;
  facts.holds_probabilities = true;
  for (const float probability : values) {
    if (probability == 0 || probability > 4 * float16_roundoff * total) continue;
    ++facts.swamped;
    facts.swamped_mass += probability;
  }
}

void Operand::measure(int64_t index) {
  const Magnitude size = facts_[index].size = magnitude(row(index));
  if (!size_squares_) return;
  // Flushing a few denormals is honest. Flushing values of the row's own size is an underflow bug.
  const auto flush_limit = static_cast<float>(4 * size.norm / std::sqrt(static_cast<double>(length_)));
  float16_size_squares(row(index), flush_limit, &size_squares_[index * length_]);
}

Products::Products(const Operand& weights, const Operand& activations, int64_t first, int64_t count)
    : width(weights.rows()), value(width * count), slack(width * count) {
  const int64_t length = weights.length_;
  dot_rows({weights.values_.get(), width, length}, {&activations.values_[first * length], count, length}, value.data());
  if (weights.size_squares_) {
    noise.resize(value.size());
    rough_dot_rows({weights.size_squares_.get(), width, length},
                   {&activations.size_squares_[first * length], count, length}, noise.data());
  }
  for (int64_t n = 0; n < count; ++n) {
    add_float32_error(weights, activations.facts_[first + n], n * width);
    if (!noise.empty()) add_coarse_error(weights, activations.facts_[first + n], n * width);
  }
}

// Partial sums near the result also meet biased rounding: matrix units truncate, and equal terms round alike.
void Products::add_float32_error(const Operand& weights, const Operand::RowFacts& x, int64_t at) {
  const auto terms = static_cast<double>(x.nonzero);
  const double per_norm = x.error_per_weight_norm();
  const double per_result = float32_roundoff * (3 * std::sqrt(terms) + terms / 8);
  const double flushed_terms = terms * types::f32.smallest_normal;
  for (int64_t m = 0; m < width; ++m) {
    slack[at + m] = per_norm * weights.facts_[m].size.norm + per_result * std::abs(value[at + m]) + flushed_terms;
  }
  for (const Tie& tie : x.ties) {
    for (int64_t m = 0; m < width; ++m) slack[at + m] += std::abs(weights.row(m)[tie.index]) * tie.step;
  }
}

// On entry `noise` holds the sum of the squares of the terms.
void Products::add_coarse_error(const Operand& weights, const Operand::RowFacts& x, int64_t at) {
  using enum Arithmetic;
  constexpr double u = float16_roundoff;
  const auto terms = static_cast<double>(x.nonzero);
  for (int64_t m = std::ssize(repeating_); x.holds_probabilities && m < width; ++m)
    repeating_.push_back(repeating_share(weights.row(m)));
  for (int64_t m = 0; m < width; ++m) {
    const double squares = noise[at + m];
    const double result = value[at + m];
    const double largest_weight = weights.facts_[m].size.largest;
    if (squares == 0) continue;

    // One rounding has a variance of about u^2 / 5. A term meets five: its two operands, the product, and the two
    // additions of a four-wide dot instruction. Denormal products have a fixed spacing.
    double variance = square(u) * (squares + terms * square(types::f16.smallest_normal));
    // Decoding as scale * code - offset in float16 errs relative to the offset, however small the weight.
    if (weights.weight_type_->is_quantised()) variance += square(u * largest_weight * x.size.norm) / 3;

    if (weights.arithmetic_ == float16_sums) {
      // Every addition rounds a partial sum, which walks at random from 0 to the result.
      variance += square(u) / 4 * terms * (squares / 2 + square(result) / 3);
      // Terms below half a step of the running sum are lost, and small probabilities all pull one way.
      slack[at + m] += std::min(x.swamped_mass * largest_weight,
                                static_cast<double>(x.swamped) * u * (std::abs(result) + std::sqrt(squares)));
      // How a term rounds depends only on itself and on the sum's step, so like terms err alike, and add up linearly.
      if (x.holds_probabilities)
        slack[at + m] += repeating_[m] * terms * u * (std::abs(result) + std::sqrt(squares)) / 2;
    } else if (weights.arithmetic_ == float16_products && weights.weight_type_ == &types::f32) {
      slack[at + m] += product_gain_allowance * std::abs(result);  // CUDA makes tf32 operands by truncating.
    } else if (weights.arithmetic_ == bfloat16_result) {
      variance += square(types::bf16.roundoff * result) / 3;
    } else if (weights.arithmetic_ == q8_exact_sums) {
      variance += square(largest_weight) * x.q8_error_squares;
    }
    noise[at + m] = std::sqrt(variance);
  }
}

Expected Products::line(int64_t index, int64_t destination) const {
  const auto part = [&](const std::vector<double>& all) {
    return all.empty() ? std::span<const double>() : std::span(all).subspan(index * width, width);
  };
  return {destination, part(value), part(slack), part(noise)};
}

}  // namespace opdiff
