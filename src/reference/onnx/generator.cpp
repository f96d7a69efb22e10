// Ops that make their values from attributes or a formula.
#include "reference/onnx/rules.h"
#include "reference/onnx/steps.h"
#include "tensor/arrange.h"

namespace opdiff::onnx {
namespace {

Results plan_constant(const Args& a) {
  const Node& node = a.call.node;
  if (const auto* value = node.find<Value>("value")) return {*value};
  if (a.has("value_float")) return {scalar_of(a.real("value_float", 0), types::f32)};
  if (a.has("value_int")) return {Value::of_integers(types::i64, {}, Shape{a.integer("value_int")})};
  if (const auto* list = node.find<Shape>("value_ints"))
    return {Value::of_integers(types::i64, {std::ssize(*list)}, *list)};
  if (const auto* list = node.find<std::vector<double>>("value_floats"))
    return {Value::of(types::f32, {std::ssize(*list)}, *list)};
  throw NoReference("it makes strings, which opdiff does not support");
}

Results plan_constant_of_shape(const Args& a) {
  const auto* value = a.call.node.find<Value>("value");
  return {broadcast(value != nullptr ? value->reshaped({}) : scalar_of(0, types::f32), a[0].integers())};
}

Results plan_eye_like(const Args& a) {
  const Shape& shape = a[0].shape;
  require_fit(shape.size() == 2);
  const int64_t diagonal = a.integer("k", 0);
  std::vector<double> values(a[0].size());
  for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = i % shape[1] - i / shape[1] == diagonal;
  return {Value::of(a.type("dtype", *a[0].type), shape, values)};
}

Value integer_range(const Args& a) {
  const __int128 start = a.index(0);
  const __int128 step = a.index(2);
  require_fit(step != 0);
  const __int128 count = std::max<__int128>((a.index(1) - start + step - (step > 0 ? 1 : -1)) / step, 0);
  const Shape shape{static_cast<int64_t>(std::min<__int128>(count, INT64_MAX))};
  Shape numbers(count_of(shape));
  for (int64_t i = 0; i < shape[0]; ++i) numbers[i] = static_cast<int64_t>(start + i * step);
  return Value::of_integers(*a[0].type, shape, numbers);
}

Results plan_range(const Args& a) {
  if (is_integer(a[0])) return {integer_range(a)};
  const double start = a.scalar(0);
  const double step = a.scalar(2);
  const double steps = (a.scalar(1) - start) / step;
  require_fit(steps < most_elements);
  const auto count_at = [&](double error) {
    return static_cast<int64_t>(std::max(std::ceil(steps * (1 + error)), 0.0));
  };
  // A float32 quotient may land on either side of a whole number. Where it does, that is what the model's author saw.
  const double exactly_whole = a[0].type == &types::f64 ? steps : static_cast<float>(steps);
  int64_t count = static_cast<int64_t>(std::max(std::ceil(exactly_whole), 0.0));
  for (const double error : {-2 * float32_ulp, 2 * float32_ulp}) {
    const bool is_exact = start == std::round(start) && step == std::round(step);
    if (a.claimed(0, *a[0].type, {count_at(is_exact ? 0 : error)})) count = count_at(is_exact ? 0 : error);
  }
  // The standard's own definition adds the step again and again.
  const auto fill = [=](const Stretch& s) {
    for (size_t i = 0; i < s.value.size(); ++i) {
      const auto index = static_cast<double>(s.first + static_cast<int64_t>(i));
      s.value[i] = start + index * step;
      const double largest = std::max(std::abs(start), std::abs(s.value[i]));
      const bool is_whole = start == std::round(start) && step == std::round(step) && largest <= 0x1p24;
      s.slack[i] = is_whole ? 0 : (index + 2) * float32_roundoff * largest;
    }
  };
  return {{*a[0].type, {count}, by_stretches(count, fill)}};
}

}  // namespace

NodeRules generator_rules() {
  using enum Arithmetic;
  return {
      {"Constant", {exact}, plan_constant},
      {"ConstantOfShape", {exact}, plan_constant_of_shape},
      {"EyeLike", {exact}, plan_eye_like},
      {"Range", {float32}, plan_range},
  };
}

}  // namespace opdiff::onnx
