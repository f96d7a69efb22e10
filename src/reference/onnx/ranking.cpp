// Ops that choose elements by their size.
#include "reference/ranking.h"

#include <numeric>

#include "reference/onnx/reduction.h"
#include "reference/onnx/rules.h"
#include "tensor/arrange.h"

namespace opdiff::onnx {
namespace {

// The keys of a matrix, signed so that the first in rank is the smallest.
struct Keys {
  Keys(const Value& rows, bool is_descending) : all(keys_of(rows)), length(rows.shape.back()) {
    for (long double& key : all) {
      has_nan |= std::isnan(key);
      key = std::isnan(key) ? -INFINITY : is_descending ? -key : key;
    }
  }

  // For each row, the index of its first or last best key.
  Shape best(bool is_last) const {
    require_fit(length > 0);
    Shape indices;
    for (auto row = all.begin(); row != all.end(); row += length) {
      const auto reversed = std::reverse_iterator(row + length);
      indices.push_back(is_last ? length - 1 - (std::min_element(reversed, reversed + length) - reversed)
                                : std::min_element(row, row + length) - row);
    }
    return indices;
  }

  // `indices` has the same number for each row.
  Shape places(Shape indices) const {
    for (size_t i = 0; i < indices.size(); ++i)
      indices[i] += static_cast<int64_t>(i / (indices.size() / (all.size() / length))) * length;
    return indices;
  }

  Result qualified(Value value) const {
    Result result = std::move(value);
    if (has_nan) result.doubt = "its inputs hold NaN";
    return result;
  }

  std::vector<long double> all;
  int64_t length;
  bool has_nan = false;
};

Results plan_extreme(const Args& a) {
  const auto [rows, shape] = reduced_input(a);
  const bool is_maximum = a.op() == "ReduceMax";
  if (rows.shape[1] == 0) {
    const Type& type = *rows.type;
    const uint64_t highest = ~uint64_t{0} >> (64 - type.bits() + type.is_signed_integer());
    const auto identity = static_cast<int64_t>(!is_maximum ? highest : type.is_unsigned ? 0 : ~highest);
    return {is_integer(rows) ? broadcast(Value::of_integers(type, {}, Shape{identity}), shape)
                             : filled(type, shape, is_maximum ? -INFINITY : INFINITY)};
  }
  const Keys keys(rows, is_maximum);
  return {keys.qualified(picked(rows, shape, keys.places(keys.best(false))))};
}

Results plan_arg(const Args& a) {
  const auto [rows, shape] = reduced(a[0], {a.integer("axis", 0)}, a.flag("keepdims", true));
  const Keys keys(rows, a.op() == "ArgMax");
  return {keys.qualified(Value::of_integers(types::i64, shape, keys.best(a.flag("select_last_index"))))};
}

Results plan_hardmax(const Args& a) {
  const auto [x, axis, order] = softmax_input(a);
  const Keys keys(x.reshaped({extent_of(x.shape, 0, axis), extent_of(x.shape, axis)}), true);
  std::vector<double> values(x.size());
  for (const int64_t place : keys.places(keys.best(false))) values[place] = 1;
  return {keys.qualified(transposed(Value::of(*x.type, x.shape, values), inverse_order(order)))};
}

Results plan_top_k(const Args& a) {
  const int axis = axis_of(a.integer("axis", -1), a[0].rank());
  const Shape order = order_with_last(axis, a[0].rank());
  const Value x = transposed(a[0], order);
  const int64_t count = a.opset() < 10 ? a.integer("k") : a.index(1);
  const bool is_descending = a.flag("largest", true);
  const bool is_sorted = a.flag("sorted", true);
  const Keys keys(x, is_descending);
  require_fit(count >= 0 && count <= keys.length);
  Shape shape = x.shape;
  shape.back() = count;

  Shape indices;
  Shape ranked(keys.length);
  for (int64_t first = 0; first < x.size(); first += keys.length) {
    std::ranges::iota(ranked, 0);
    std::ranges::partial_sort(ranked, ranked.begin() + count, {},
                              [&](int64_t i) { return std::pair(keys.all[first + i], i); });
    indices.append_range(std::span(ranked).first(count));
  }
  Shape result_shape = a[0].shape;
  result_shape[axis] = count;
  const Value claimed = a.claimed(1, types::i64, result_shape);
  if (claimed && !indices.empty() && !keys.has_nan) {
    const Value moved = transposed(claimed, order);
    const auto rank = is_sorted ? sorted_indices : selected_indices;
    const Work nearest = rank(rows_of(x, x.rank() - 1), is_descending ? Direction::descending : Direction::ascending,
                              rows_of(moved, x.rank() - 1));
    indices = evaluate({types::i64, shape, nearest}).value.integers();
  }
  Result values = keys.qualified(transposed(picked(x, shape, keys.places(indices)), inverse_order(order)));
  if (!claimed && !is_sorted) values.doubt = "its order is open, and its indices are not at hand";
  return {values, keys.qualified(transposed(Value::of_integers(types::i64, shape, indices), inverse_order(order)))};
}

}  // namespace

NodeRules ranking_rules() {
  const std::vector copies{Arithmetic::exact};
  return {
      {"ReduceMax ReduceMin", copies, plan_extreme},
      {"ArgMax ArgMin", copies, plan_arg},
      {"Hardmax", copies, plan_hardmax},
      {"TopK", copies, plan_top_k},
  };
}

}  // namespace opdiff::onnx
