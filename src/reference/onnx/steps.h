// The steps from which rules build an op around a kernel.
#pragma once

#include "reference/estimate.h"
#include "reference/onnx/rule.h"
#include "reference/stretches.h"

namespace opdiff::onnx {

// Beyond this share of a result, rounding errors that pile up count as a fault.
constexpr double most_lost_accuracy = 0.002;

// The largest relative error of an intermediate result, which a 16-bit op may keep in its own type.
double step_roundoff(const Type& type);

// Reads a value as if it were broadcast to a shape.
class Broadcast {
 public:
  Broadcast(Value value, const Shape& shape);

  void read(int64_t first, std::span<double> values) const;
  std::vector<double> along(const Stretch& stretch) const;

 private:
  Value value_;
  Shape extents_, strides_;  // Fastest first.
};

// One number for each channel of an [N, C, ...] tensor of this rank.
Value by_channel(const Value& numbers, int rank);

// Rows of the dimensions from `axis` on.
Tensor rows_of(const Value& x, int axis);
// The order that moves `axis` to the end, and the order that undoes an order.
Shape order_with_last(int axis, int rank);
Shape inverse_order(const Shape& order);

// Views in `work` may point into these values.
Work keeping(Work work, std::vector<Value> values);

// Changes the values and slack of a result. Noise becomes slack.
Work then(Work work, std::function<void(const Stretch&)> step);

// As `then`, for a step that only adds slack, so that checksums and statistics still work.
Work widened(Work work, std::function<void(const Stretch&)> step);

// factor * x + addend. Either may be absent. `roundings` is how many the addend meets, if a sum starts from it.
Result affine(Result x, const Value& factor, const Value& addend, double roundings = 0);

// A whole result in memory, as f64.
struct Evaluated {
  Value value, slack;
};
Evaluated evaluate(const Result& result);
Result listed(const Type& type, const Evaluated& evaluated);
Result listed(const Type& type, Shape shape, std::span<const Estimate> estimates);
Result transposed(const Result& result, const Shape& order);

Value scalar_of(double value, const Type& type = types::f64);
Value filled(const Type& type, const Shape& shape, double value);

// The kernels for sums of products hold their operands as float32.
void require_float32_range(const Value& x);

// Numbers that order any type exactly.
std::vector<long double> keys_of(const Value& x);

// Equal runs of x's elements that start at `places` and together fill `shape`.
Value picked(const Value& x, Shape shape, std::span<const int64_t> places);

// The index of the next element in flat order. False after the last.
bool advance(Shape& index, const Shape& shape);

}  // namespace opdiff::onnx
