// The steps that ONNX's attention ops share.
#pragma once

#include "reference/onnx/steps.h"

namespace opdiff::onnx {

// Queries, keys or values as [batches, heads, tokens, size].
struct Heads {
  Value value;
  double error = 0;  // The largest of any element, if the op itself has computed them.

  // From [batches, tokens, heads * size]. A tensor of four dimensions stays as it is.
  static Heads of(const Result& x, int64_t heads);

  int64_t tokens() const { return value.shape[2]; }
  // With the tokens of `past`, if it is present, before them.
  Heads after(const Value& past) const;
  // As an output of the op.
  Result result(const Type& type) const;
};

// Terms that are added to the scaled scores.
class Mask {
 public:
  // `scores` is [batches, heads, queries, keys].
  explicit Mask(Shape scores) : scores_(std::move(scores)) {}

  // `terms` broadcasts to the scores.
  void add(const Value& terms);
  // Adds `term` wherever `is_hidden(batch, query, key)`.
  void hide(double term, const std::function<bool(int64_t, int64_t, int64_t)>& is_hidden);

  const Shape& scores() const { return scores_; }
  const Value& terms() const { return terms_; }

 private:
  Shape scores_;
  Value terms_;  // Absent, or f32 of four dimensions.
};

struct HeadAttention {
  Heads query, key, value;
  Mask mask{{query.value.shape[0], query.value.shape[1], query.tokens(), key.tokens()}};
  double scale = 0;  // 0 stands for 1 / sqrt(size).
  double soft_cap = 0;
  Value sinks;

  // [batches, heads, queries, size] if `keeps_heads`, and otherwise [batches, queries, heads * size].
  Result result(const Type& type, Arithmetic arithmetic, bool keeps_heads = false) const;
};

// x is [batches, tokens, heads, size]. The tables are [batches, tokens, pairs].
Result rotated(const Value& x, const Value& cosines, const Value& sines, bool is_interleaved);

}  // namespace opdiff::onnx
