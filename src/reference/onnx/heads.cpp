#include "reference/onnx/heads.h"

#include "reference/attention.h"
#include "reference/onnx/rules.h"
#include "reference/rope.h"
#include "tensor/arrange.h"

namespace opdiff::onnx {
namespace {

double longest_row(const Value& x) {
  const Tensor rows = rows_of(x, 3);
  double longest = 0;
  for (int64_t row = 0; row < rows.shape[1]; ++row) {
    double squares = 0;
    for (const double value : rows.row(row)) squares += value * value;
    longest = std::max(longest, squares);
  }
  return std::sqrt(longest);
}

}  // namespace

Heads Heads::of(const Result& x, int64_t heads) {
  Heads result{x.value};
  if (x.work) {
    const Evaluated whole = evaluate(x);
    const std::vector<double> values = whole.value.values();
    result.value = Value::of(types::f32, x.value.shape, values);
    for (size_t i = 0; const double slack : whole.slack.values())
      result.error = std::max(result.error, slack + step_roundoff(*x.value.type) * std::abs(values[i++]));
  }
  const Shape shape = x.value.shape;
  if (shape.size() == 4) return result;
  require_fit(shape.size() == 3 && heads > 0);
  result.value = transposed(result.value.reshaped({shape[0], shape[1], heads, shape[2] / heads}), {0, 2, 1, 3});
  return result;
}

Heads Heads::after(const Value& past) const {
  if (past.size() == 0) return *this;
  const Value same_type = past.type == value.type ? past : Value::of(*value.type, past.shape, past.values());
  return {concatenated(std::array{same_type, value}, 2), error};
}

Result Heads::result(const Type& type) const {
  if (error == 0 && value.type == &type) return value;
  return listed(type, {value, filled(types::f64, value.shape, error)});
}

void Mask::add(const Value& terms) {
  if (!terms) return;
  const Value before = terms_ ? terms_ : filled(types::f32, {1, 1, scores_[2], scores_[3]}, 0);
  const Value total = evaluate(plan_as("Sum", {before, terms}, Arithmetic::float32)).value;
  require_fit(broadcast_shape(total.shape, scores_) == scores_);
  terms_ = Value::of(types::f32, total.shape, total.values());
}

void Mask::hide(double term, const std::function<bool(int64_t, int64_t, int64_t)>& is_hidden) {
  const Shape shape{scores_[0], 1, scores_[2], scores_[3]};
  std::vector<double> terms(count_of(shape));
  Shape at(4);
  for (double& each : terms) {
    each = is_hidden(at[0], at[2], at[3]) ? term : 0;
    advance(at, shape);
  }
  add(Value::of(types::f32, shape, terms));
}

Result HeadAttention::result(const Type& type, Arithmetic arithmetic, bool keeps_heads) const {
  const Shape& q = query.value.shape;
  const int64_t size = value.value.shape[3];
  const Shape shape = keeps_heads ? Shape{q[0], q[1], q[2], size} : Shape{q[0], q[2], q[1] * size};
  if (count_of(shape) == 0) return {type, shape, by_stretches(0, {})};
  require_fit(key.value.shape[0] == q[0] && value.value.shape[0] == q[0]);
  for (const Heads* part : {&query, &key, &value}) require_float32_range(part->value);

  const Logits logits{.scale = scale != 0 ? scale : 1 / std::sqrt(static_cast<double>(q[3])),
                      .soft_cap = soft_cap,
                      .mask = mask.terms().view(),
                      .sinks = sinks.view()};
  // The errors of a row's elements are independent, so each side's largest meets the other's norm.
  const double inherited =
      query.error + key.error == 0 ? 0 : query.error * longest_row(key.value) + key.error * longest_row(query.value);
  const Attention inputs{.query = query.value.view(),
                         .key = key.value.view(),
                         .value = value.value.view(),
                         .logits = logits,
                         .score_error = inherited,
                         .heads_are_outer = keeps_heads};
  Work work = keeping(attention(inputs, arithmetic), {query.value, key.value, value.value, mask.terms(), sinks});
  if (value.error > 0) {
    work = widened(work, [error = value.error](const Stretch& s) {
      for (double& slack : s.slack) slack += error;
    });
  }
  // It is empty for an arithmetic that does not suit the keys, which were then computed in float32.
  return work ? Result{type, shape, work} : result(type, Arithmetic::float32, keeps_heads);
}

Result rotated(const Value& x, const Value& cosines, const Value& sines, bool is_interleaved) {
  require_fit(x.rank() == 4 && cosines.rank() == 3 && 2 * cosines.shape[2] <= x.shape[3]);
  const int64_t count = cosines.shape[2];
  const Value all_cosines = broadcast(cosines, {x.shape[0], x.shape[1], count});
  const Value all_sines = broadcast(sines, all_cosines.shape);
  std::vector<RotaryPair> pairs;
  pairs.reserve(count);
  for (int64_t i = 0; i < count; ++i)
    pairs.push_back(is_interleaved ? RotaryPair{2 * i, 2 * i + 1} : RotaryPair{i, i + count});
  const Work work =
      rope_by_table(x.view(), rows_of(all_cosines, 2), rows_of(all_sines, 2), pairs, step_roundoff(*x.type));
  return {*x.type, x.shape, keeping(work, {x, all_cosines, all_sines})};
}

}  // namespace opdiff::onnx
