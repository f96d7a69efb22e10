// Finds the ops whose values would leave float16's range on a backend that computes in it. It looks at the values
// alone, so a run on any backend will do, and it has no part in the verdict.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "graph/op.h"

namespace opdiff {

constexpr double float16_largest = 65504;
// Another prompt, or another order of summation, can take a value this much further.
constexpr double float16_near_limit = float16_largest / 4;
// The relative error from underflow that counts. Ordinary float16 rounding causes about a hundredth of it.
constexpr double float16_harmful_loss = 0.05;

// What one op does with float16's range. A value that is short of its threshold may be given as 0.
struct RangeUse {
  double largest_input = 0;
  double largest_sum = 0;
  double loss = 0;  // The median relative error of a row of results, if subnormals flush to zero.
};

// One hazard of the ops that have the same place in every layer, described by its worst occurrence.
struct Hazard {
  enum class Kind { input, sum, underflow };

  Kind kind = Kind::input;
  double value = 0;  // The member of RangeUse for this kind.
  std::string op, name, signature;
  int step = 0;
  std::string family;  // The name without its numbers.
  int64_t occurrences = 1;

  // Overflows, or loses most of its result, on the very values that were seen.
  bool is_certain() const { return value > (kind == Kind::underflow ? 0.5 : float16_largest); }
};

class Headroom {
 public:
  static constexpr size_t most_hazards = 256;  // The mildest give way.

  // Ops that are malformed, or that backends do not compute in float16, are passed over.
  void watch(const Op& op);

  // Worst first.
  const std::vector<Hazard>& hazards() const { return hazards_; }

 private:
  void add(const Op& op, Hazard::Kind kind, double value);

  std::vector<Hazard> hazards_;
};

}  // namespace opdiff
