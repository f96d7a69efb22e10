#include "reference/recurrent_state.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "reference/budget.h"

namespace opdiff {
namespace {

// A term of the update passes through a product and up to two sums.
constexpr double update_error = 3 * float32_roundoff;

// Each of the update's three terms may be flushed to zero.
constexpr double flush_error = 3.0 * std::numeric_limits<float>::min();

// Any rate of forgetting gives a true bound. One far below the real rate inflates it, while this one costs little.
constexpr double fastest_forgetting = 0.98;

double dot(std::span<const double> a, std::span<const double> b) {
  return std::transform_reduce(a.begin(), a.end(), b.begin(), 0.0);
}

// Fills `sums` with weights^T matrix, and its slack with error_weight(row)^T |matrix|.
template <typename ErrorWeight>
void sum_rows(std::span<const double> matrix, std::span<const double> weights, ErrorWeight error_weight,
              Bounded& sums) {
  const size_t width = sums.value.size();
  std::ranges::fill(sums.value, 0);
  std::ranges::fill(sums.slack, 0);
  for (size_t i = 0; i < weights.size(); ++i) {
    const double weight = weights[i];
    const double error = error_weight(i);
    for (size_t j = 0; j < width; ++j) {
      const double element = matrix[i * width + j];
      sums.value[j] += weight * element;
      sums.slack[j] += error * std::abs(element);
    }
  }
}

// Allows for the rounding of the dot products, but not for errors in the state.
void apply_query(std::span<const double> state, std::span<const double> query, Bounded& output) {
  const double error = float32_sum_error(std::ssize(query));
  sum_rows(state, query, [&](size_t i) { return error * std::abs(query[i]); }, output);
  for (double& slack : output.slack) slack += flush_error * static_cast<double>(query.size());
}

// The error of `key * value` in the update, per unit of |key|.
std::vector<double> write_errors(const RecurrentStep& step) {
  std::vector<double> errors(step.value.size());
  for (size_t j = 0; j < errors.size(); ++j) errors[j] = step.value_error[j] + update_error * std::abs(step.value[j]);
  return errors;
}

}  // namespace

RecurrentStep::RecurrentStep(size_t keys, size_t values)
    : decay(keys),
      decay_error(keys),
      key(keys),
      query(keys),
      probe(keys),
      probe_error(keys),
      direction(keys),
      value(values),
      value_error(values) {}

DecayingState::DecayingState(std::vector<double> initial, size_t keys) : keys_(keys), state_(initial.size()) {
  state_.value = std::move(initial);
}

void DecayingState::advance(const RecurrentStep& step) {
  const size_t width = step.value.size();
  const std::vector<double> write_error = write_errors(step);
  for (size_t i = 0; i < keys_; ++i) {
    const double decay = step.decay[i];
    const double key = step.key[i];
    const double keep_error = step.decay_error[i] + update_error * std::abs(decay);
    const double largest_decay = std::abs(decay) + keep_error;
    for (size_t j = 0; j < width; ++j) {
      double& element = state_.value[i * width + j];
      double& error = state_.slack[i * width + j];
      error = largest_decay * error + keep_error * std::abs(element) + std::abs(key) * write_error[j] + flush_error;
      element = decay * element + key * step.value[j];
    }
  }
}

void DecayingState::read(std::span<const double> query, Bounded& output) const {
  apply_query(state_.value, query, output);
  const size_t width = output.slack.size();
  for (size_t i = 0; i < keys_; ++i) {
    const double weight = std::abs(query[i]);
    for (size_t j = 0; j < width; ++j) output.slack[j] += weight * state_.slack[i * width + j];
  }
}

DeltaState::DeltaState(std::vector<double> initial, size_t keys)
    : keys_(keys), state_(std::move(initial)), spread_(keys * keys), load_(state_.size() / keys) {}

std::vector<double> DeltaState::spread_times(std::span<const double> vector) const {
  std::vector<double> result(keys_);
  for (size_t i = 0; i < keys_; ++i) {
    const double weight = vector[i];
    for (size_t j = 0; j < keys_; ++j) result[j] += weight * spread_[i * keys_ + j];
  }
  return result;
}

// spread = M spread M^T. The weights of old errors grow as their gains decay, so that `load` forgets them too.
void DeltaState::carry_errors(const RecurrentStep& step) {
  double forgetting = fastest_forgetting;
  for (const double decay : step.decay) forgetting = std::max(forgetting, std::min(std::abs(decay), 1.0));
  for (double& load : load_) load *= forgetting;
  remembered_tokens_ = forgetting * remembered_tokens_ + 1;

  std::vector<double> cross = spread_times(step.probe);
  const double along_probe = dot(cross, step.probe);
  for (size_t i = 0; i < keys_; ++i) cross[i] = step.decay[i] * cross[i] + along_probe / 2 * step.direction[i];
  for (size_t i = 0; i < keys_; ++i) {
    const double decay = step.decay[i] / forgetting;
    const double direction = step.direction[i] / forgetting;
    const double crossing = cross[i] / forgetting;
    for (size_t j = 0; j < keys_; ++j) {
      double& element = spread_[i * keys_ + j];
      element = decay * step.decay[j] * element + direction * cross[j] + crossing * step.direction[j];
    }
  }
}

// Enters one source of error, given for each column, and returns its weight. The bound is tightest when each source's
// weight is in proportion to its squared size, divided by the number of elements that it reaches.
double DeltaState::add_load(std::span<const double> squared_errors, double reach) {
  const double weight = std::reduce(squared_errors.begin(), squared_errors.end()) / reach;
  if (weight == 0) return 0;
  const double per_weight = 1 / weight;
  for (size_t j = 0; j < load_.size(); ++j) load_[j] += squared_errors[j] * per_weight;
  return weight;
}

// Returns dot(probe, s) for each column, and enters its error, which lies along `direction`.
std::vector<double> DeltaState::apply_probe(const RecurrentStep& step) {
  // The roundings of different tokens' sums are independent, so n of them weigh as much as sqrt(n) that agree.
  const double sum_error = float32_sum_error(static_cast<int64_t>(keys_)) / std::sqrt(remembered_tokens_);
  Bounded probed(load_.size());
  sum_rows(
      state_, step.probe, [&](size_t i) { return step.probe_error[i] + sum_error * std::abs(step.probe[i]); }, probed);
  for (double& error : probed.slack) error *= error;
  const double weight = add_load(probed.slack, static_cast<double>(keys_));
  for (size_t i = 0; i < keys_; ++i) {
    const double direction = weight * step.direction[i];
    for (size_t j = 0; j < keys_; ++j) spread_[i * keys_ + j] += direction * step.direction[j];
  }
  return std::move(probed.value);
}

void DeltaState::advance(const RecurrentStep& step) {
  carry_errors(step);
  const std::vector<double> probed = apply_probe(step);
  const std::vector<double> write_error = write_errors(step);
  const size_t width = load_.size();
  std::vector<double> squared_errors(width);
  for (size_t i = 0; i < keys_; ++i) {
    const double decay = step.decay[i];
    const double key = step.key[i];
    const double direction = step.direction[i];
    const double keep_error = step.decay_error[i] + update_error * std::abs(decay);
    for (size_t j = 0; j < width; ++j) {
      double& element = state_[i * width + j];
      const double correction = direction * probed[j];
      const double error = keep_error * std::abs(element) + std::abs(key) * write_error[j] +
                           update_error * std::abs(correction) + flush_error;
      squared_errors[j] = error * error;
      element = decay * element + key * step.value[j] + correction;
    }
    spread_[i * keys_ + i] += add_load(squared_errors, 1);
  }
}

void DeltaState::read(std::span<const double> query, Bounded& output) const {
  apply_query(state_, query, output);
  const double spread = std::abs(dot(spread_times(query), query));
  for (size_t j = 0; j < load_.size(); ++j) output.slack[j] += std::sqrt(spread * load_[j]);
}

Bounded DeltaState::snapshot() const {
  Bounded result(state_.size());
  result.value = state_;
  const size_t width = load_.size();
  for (size_t i = 0; i < keys_; ++i) {
    const double spread = std::abs(spread_[i * keys_ + i]);
    for (size_t j = 0; j < width; ++j) result.slack[i * width + j] = std::sqrt(spread * load_[j]);
  }
  return result;
}

}  // namespace opdiff
