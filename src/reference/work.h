// What a reference kernel hands to the judge.
//
// A kernel takes tensors and plain parameters, knows nothing of ggml or ONNX, and returns Work: independent parts,
// each of which computes some output elements in float64 and says how far an honest backend may be from them.
// Nothing holds the whole result, so memory stays small, and the judge can sample parts and spread them on threads.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <span>
#include <stdexcept>
#include <vector>

#include "tensor/tensor.h"

namespace opdiff {

// Consecutive output elements. The judge itself allows for the final rounding to the output type.
// A value or budget that is NaN means that the result is undefined there, and the op is not judged.
struct Expected {
  int64_t first = 0;  // Flat index.
  std::span<const double> value;
  std::span<const double> slack;  // A bound on the error. Empty means 0.
  std::span<const double> noise;  // The standard deviation of further, random error. Empty means 0.
};

// The slack of an element that the op leaves unspecified and that nothing may read.
constexpr double any_value = std::numeric_limits<double>::max();

class Sink {
 public:
  virtual ~Sink() = default;
  virtual void put(const Expected& expected) = 0;

  // Verifying can be cheaper than computing. If this returns the op's output, a kernel may test that directly, and
  // call `vouch` in place of `put` for elements that it has found right.
  virtual const Tensor* output_to_screen() const { return nullptr; }
  virtual void vouch(int64_t /*count*/) {}
};

// Together the parts put every output element once. Every arithmetic of an op divides it in the same way.
struct Work {
  int64_t parts = 0;
  std::function<void(int64_t part, Sink& sink)> run;
  // The common relative error that a statistical arithmetic can give to all elements.
  double gain_allowance = 0;
  // Ends of the groups of parts that a backend may compute with different kernels, such as experts.
  std::vector<int64_t> group_ends;

  explicit operator bool() const { return run != nullptr; }
};

// Thrown by a kernel that cannot say what is right: an unknown mode, say, or an index out of range.
struct NoReference : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// One output row for a kernel to fill. Both spans start as zeros.
struct Row {
  int64_t i1, i2, i3;
  std::span<double> value;
  std::span<double> slack;

  Dims start() const { return {0, i1, i2, i3}; }
};

// Work that fills the rows of `shape` one by one, on several threads. `cost` is the rough number of steps per element.
Work by_rows(const Dims& shape, std::function<void(const Row&)> fill, int64_t cost = 1);

}  // namespace opdiff
