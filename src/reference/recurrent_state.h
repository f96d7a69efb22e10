// The state of one recurrent head: a matrix of keys by values, with a running bound on the error of a float32 copy.
//
// Per token, every column s of the matrix becomes
//   decay * s + key * value[column]                              (DecayingState)
//   decay * s + key * value[column] + direction * dot(probe, s)  (DeltaState)
// and the column's output is dot(query, s).
#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace opdiff {

// One token's coefficients. An `_error` bounds the absolute error of a coefficient that the backend must compute.
struct RecurrentStep {
  RecurrentStep(size_t keys, size_t values);

  std::vector<double> decay, decay_error, key, query;  // By key.
  std::vector<double> probe, probe_error, direction;   // By key.
  std::vector<double> value, value_error;              // By value.
};

// Values and bounds on their errors.
struct Bounded {
  explicit Bounded(size_t count) : value(count), slack(count) {}

  std::vector<double> value, slack;
};

// Elements do not mix, so each carries its own bound.
class DecayingState {
 public:
  // `initial` holds one row of values per key, as does a snapshot.
  DecayingState(std::vector<double> initial, size_t keys);

  void advance(const RecurrentStep& step);
  void read(std::span<const double> query, Bounded& output) const;
  const Bounded& snapshot() const { return state_; }

 private:
  size_t keys_;
  Bounded state_;
};

// A column's elements mix through M = diag(decay) + direction probe^T. Bounds by |M| grow exponentially, and for RWKV-7
// so do bounds by the norm of M, although products of M stay small. So the errors go through M itself.
//
// An error in dot(query, s) is a sum of gain * size over all earlier roundings. For any positive weights,
// Cauchy-Schwarz bounds its square by sum(gain^2 * weight) * sum(size^2 / weight). The first factor is
// query^T spread query, where `spread` evolves like a covariance and serves all columns. The second is a column's
// `load`.
class DeltaState {
 public:
  DeltaState(std::vector<double> initial, size_t keys);

  void advance(const RecurrentStep& step);
  void read(std::span<const double> query, Bounded& output) const;
  Bounded snapshot() const;

 private:
  void carry_errors(const RecurrentStep& step);
  std::vector<double> apply_probe(const RecurrentStep& step);
  double add_load(std::span<const double> squared_errors, double reach);
  std::vector<double> spread_times(std::span<const double> vector) const;

  size_t keys_;
  std::vector<double> state_;
  std::vector<double> spread_;  // Keys by keys.
  std::vector<double> load_;    // By value.
  double remembered_tokens_ = 0;
};

}  // namespace opdiff
