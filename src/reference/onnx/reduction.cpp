// Sums and products along axes, and softmax.
#include "reference/onnx/reduction.h"

#include <numeric>
#include <utility>

#include "reference/onnx/rules.h"
#include "reference/softmax.h"
#include "tensor/arrange.h"

namespace opdiff::onnx {
namespace {

using enum Arithmetic;

// A float32 sum in any order.
class Total {
 public:
  void add(Estimate term) {
    sum_ += term.value;
    magnitude_ += std::abs(term.value);
    peak_ = std::max(peak_, std::abs(sum_));
    inherited_ += term.slack + flush_error;
    ++count_;
  }

  Estimate estimate(Arithmetic arithmetic, const Type& type) const {
    const auto count = static_cast<double>(count_);
    // With one accumulator, equal terms all round one way, by up to a roundoff of a sum that averages half its peak.
    double rounding = float32_sum_error(count_) * magnitude_ + 0.375 * count * float32_roundoff * peak_;
    if (arithmetic == half_steps)
      rounding += (2 + std::sqrt(count) / 2) * type.roundoff * peak_ + type.roundoff * magnitude_;
    const double most = arithmetic == half_steps ? 16 * type.roundoff : most_lost_accuracy;
    return {sum_, inherited_ + (arithmetic == ill_conditioned ? rounding : std::min(rounding, most * magnitude_))};
  }

 private:
  double sum_ = 0;
  double magnitude_ = 0;
  double peak_ = 0;
  double inherited_ = 0;
  int64_t count_ = 0;
};

template <typename Visit>
void for_each_in_row(const Tensor& rows, int64_t row, Visit visit) {
  std::array<double, 1024> piece;
  for (int64_t first = 0; first < rows.shape[0]; first += std::ssize(piece)) {
    const std::span values = std::span(piece).first(std::min(std::ssize(piece), rows.shape[0] - first));
    rows.read({first, row, 0, 0}, values);
    for (const double value : values) visit(value);
  }
}

enum class Kind { sum, mean, l1, l2, squares, log_sum, log_sum_exp, product };

// A partial product can overflow in one order and not in another, which this does not allow for.
Estimate multiplied(Estimate product, double factor, double roundoff) {
  const double value = product.value * factor;
  return {value, product.slack * std::abs(factor) + roundoff * std::abs(value) + flush_error};
}

Estimate reduce_row(const Tensor& rows, int64_t row, Kind kind, Arithmetic arithmetic) {
  const double roundoff = arithmetic == half_steps ? rows.type->roundoff : float32_ulp;
  if (kind == Kind::product) {
    Estimate product{1};
    for_each_in_row(rows, row, [&](double x) { product = multiplied(product, x, roundoff); });
    return product;
  }
  double top = -INFINITY;
  if (kind == Kind::log_sum_exp) for_each_in_row(rows, row, [&](double x) { top = std::max(top, x); });
  if (std::isinf(top)) top = 0;
  Total total;
  for_each_in_row(rows, row, [&](double x) {
    total.add(kind == Kind::l1                            ? Estimate{std::abs(x)}
              : kind == Kind::l2 || kind == Kind::squares ? Estimate{x * x, roundoff * x * x}
              : kind == Kind::log_sum_exp ? estimate::exp({x - top, x > -INFINITY ? roundoff * (top - x) : 0})
                                          : Estimate{x});
  });
  const Estimate sum = total.estimate(arithmetic, *rows.type);
  switch (kind) {
    case Kind::mean:
      return estimate::quotient(sum, {static_cast<double>(rows.shape[0])});
    case Kind::l2:
      return root_of(sum);
    case Kind::log_sum:
      return estimate::log(sum);
    case Kind::log_sum_exp:
      return estimate::sum(estimate::log(sum), {top, float32_exp_error(top)});  // Some do not subtract the top.
    default:
      return sum;
  }
}

Value reduce_integers(const Reduced& reduced, Kind kind) {
  if (kind == Kind::l2 || kind == Kind::log_sum || kind == Kind::log_sum_exp)
    throw NoReference("it is not supported on integers");
  const Shape numbers = reduced.rows.integers();
  const int64_t length = reduced.rows.shape[1];
  const bool is_signed = reduced.rows.type->is_signed_integer();
  Shape results(reduced.rows.shape[0]);
  for (int64_t row = 0; row < std::ssize(results); ++row) {
    __int128 sum = 0;
    uint64_t product = 1;
    for (const int64_t x : std::span(numbers).subspan(row * length, length)) {
      const __int128 wide = is_signed ? __int128{x} : __int128{static_cast<uint64_t>(x)};
      sum += kind == Kind::squares          ? __int128{static_cast<uint64_t>(x) * x}
             : kind == Kind::l1 && wide < 0 ? -wide
                                            : wide;
      product *= x;
    }
    require_fit(kind != Kind::mean || length > 0);
    results[row] = static_cast<int64_t>(kind == Kind::product ? product : kind == Kind::mean ? sum / length : sum);
  }
  return Value::of_integers(*reduced.rows.type, reduced.shape, results);
}

Result reduce(const Reduced& reduced, Kind kind, Arithmetic arithmetic) {
  if (is_integer(reduced.rows)) return reduce_integers(reduced, kind);
  const Tensor rows = rows_of(reduced.rows, 1);
  const auto fill = [=](const Row& row) {
    const Estimate result = reduce_row(rows, row.i1, kind, arithmetic);
    row.value[0] = result.value;
    row.slack[0] = result.slack;
  };
  Result result{*rows.type, reduced.shape,
                keeping(by_rows({1, rows.shape[1], 1, 1}, fill, rows.shape[0]), {reduced.rows})};
  if (rows.shape[0] == 0 && kind == Kind::mean) result = Result::unknown("the mean of nothing is undefined");
  return result;
}

template <Kind kind>
Results plan_reduce(const Args& a) {
  Result result = reduce(reduced_input(a), kind, a.arithmetic);
  if (a.flag("noop_with_empty_axes") && a.integers("axes", 1).empty() && kind != Kind::sum && kind != Kind::mean)
    result.doubt = "backends differ on what it does with no axes";
  return {result};
}

// CumSum and CumProd
Results plan_cumulative(const Args& a) {
  const int axis = axis_of(a.index(1), a[0].rank());
  const Shape order = order_with_last(axis, a[0].rank());
  const Value x = transposed(a[0], order);
  const int64_t length = x.shape.back();
  const bool adds = a.op() == "CumSum";
  const bool is_exclusive = a.flag("exclusive");
  const auto place = [=, is_reversed = a.flag("reverse")](int64_t step) {
    return is_reversed ? length - 1 - step : step;
  };
  if (is_integer(x)) {
    Shape numbers = x.integers();
    for (int64_t first = 0; first < std::ssize(numbers); first += length) {
      uint64_t running = !adds;
      for (int64_t step = 0; step < length; ++step) {
        int64_t& number = numbers[first + place(step)];
        const uint64_t before = std::exchange(running, adds ? running + number : running * number);
        number = static_cast<int64_t>(is_exclusive ? before : running);
      }
    }
    return {transposed(Value::of_integers(*x.type, x.shape, numbers), inverse_order(order))};
  }
  const Tensor rows = rows_of(x, x.rank() - 1);
  const auto fill = [=, arithmetic = a.arithmetic](const Row& row) {
    const std::vector<double> terms = rows.row(row.i1);
    Total total;
    Estimate running{adds ? 0.0 : 1.0};
    for (int64_t step = 0; step < length; ++step) {
      const int64_t at = place(step);
      total.add({terms[at]});
      const Estimate before = std::exchange(
          running, adds ? total.estimate(arithmetic, *x.type) : multiplied(running, terms[at], step_roundoff(*x.type)));
      row.value[at] = (is_exclusive ? before : running).value;
      row.slack[at] = (is_exclusive ? before : running).slack;
    }
  };
  return {transposed(Result{*x.type, x.shape, by_rows(rows.shape, fill)}, inverse_order(order))};
}

Work log_softmax(const Tensor& rows, Arithmetic arithmetic) {
  const double roundoff = arithmetic == half_steps ? rows.type->roundoff : float32_ulp;
  return by_rows(rows.shape, [=](const Row& row) {
    const Estimate total = reduce_row(rows, row.i1, Kind::log_sum_exp, arithmetic);
    rows.read(row.start(), row.value);
    for (size_t i = 0; i < row.value.size(); ++i) {
      row.value[i] -= total.value;
      row.slack[i] = total.slack + 2 * roundoff * (std::abs(row.value[i]) + std::abs(total.value));
    }
  });
}

Results plan_softmax(const Args& a) {
  require_fit(!is_integer(a[0]));
  const auto [x, axis, order] = softmax_input(a);
  const Tensor rows = rows_of(x, axis);
  Work work = a.op() == "LogSoftmax" ? log_softmax(rows, a.arithmetic) : softmax(rows, {});
  if (a.op() == "Softmax" && a.arithmetic == half_steps) {
    // The logit less the top, the power, the total and the quotient are each rounded.
    work = widened(work, [roundoff = x.type->roundoff, least = x.type->smallest_normal](const Stretch& s) {
      for (size_t i = 0; i < s.value.size(); ++i)
        s.slack[i] += roundoff * (s.value[i] * (4 - std::log(s.value[i] + DBL_MIN)) + least);
    });
  }
  return {transposed(Result{*x.type, x.shape, keeping(work, {x})}, inverse_order(order))};
}

Results plan_global_pool(const Args& a) {
  const Value& x = a[0];
  require_fit(x.rank() >= 2);
  Shape axes(x.rank() - 2);
  std::ranges::iota(axes, 2);
  const int64_t p = a.integer("p", 2);
  if (p != 1 && p != 2) throw unknown_mode("p=" + std::to_string(p));
  const char* op = a.op() == "GlobalMaxPool"       ? "ReduceMax"
                   : a.op() == "GlobalAveragePool" ? "ReduceMean"
                   : p == 1                        ? "ReduceL1"
                                                   : "ReduceL2";
  return {plan_as(op, {x}, a.arithmetic, {{"axes", axes}, {"noop_with_empty_axes", int64_t{1}}})};
}

}  // namespace

Estimate root_of(Estimate x) {
  const double value = std::sqrt(x.value);
  return {value, std::fmin(x.slack / value, std::sqrt(x.slack)) + 4.5 * float32_ulp * value};
}

Reduced reduced(const Value& x, const Shape& axes, bool keeps_dimensions) {
  std::vector<bool> is_reduced(x.rank());
  for (const int64_t axis : axes) is_reduced[axis_of(axis, x.rank())] = true;
  Shape order(x.rank());
  std::ranges::iota(order, 0);
  const auto kept = static_cast<int>(std::ranges::count(is_reduced, false));
  std::ranges::stable_partition(order, [&](int64_t d) { return !is_reduced[d]; });
  Shape shape;
  for (int d = 0; d < x.rank(); ++d) {
    if (keeps_dimensions || !is_reduced[d]) shape.push_back(is_reduced[d] ? 1 : x.shape[d]);
  }
  const Value moved = transposed(x, order);
  return {moved.reshaped({extent_of(moved.shape, 0, kept), extent_of(moved.shape, kept)}), shape};
}

Reduced reduced_input(const Args& a) {
  Shape axes = a.integers("axes", 1);
  if (axes.empty() && !a.flag("noop_with_empty_axes")) {
    axes.resize(a[0].rank());
    std::ranges::iota(axes, 0);
  }
  return reduced(a[0], axes, a.flag("keepdims", true));
}

SoftmaxInput softmax_input(const Args& a) {
  const int rank = a[0].rank();
  const int axis = axis_of(a.integer("axis", a.opset() < 13 ? 1 : -1), rank);
  const Shape order = order_with_last(a.opset() < 13 ? rank - 1 : axis, rank);
  return {transposed(a[0], order), a.opset() < 13 ? axis : rank - 1, order};
}

NodeRules reduction_rules() {
  const std::vector sums{float32, half_steps, ill_conditioned};
  return {
      {"ReduceSum", sums, plan_reduce<Kind::sum>},
      {"ReduceMean", sums, plan_reduce<Kind::mean>},
      {"ReduceL1", sums, plan_reduce<Kind::l1>},
      {"ReduceL2", sums, plan_reduce<Kind::l2>},
      {"ReduceSumSquare", sums, plan_reduce<Kind::squares>},
      {"ReduceLogSum", sums, plan_reduce<Kind::log_sum>},
      {"ReduceLogSumExp", sums, plan_reduce<Kind::log_sum_exp>},
      {"ReduceProd", {float32, half_steps}, plan_reduce<Kind::product>},
      {"CumSum CumProd", sums, plan_cumulative},
      {"GlobalAveragePool GlobalLpPool", sums, plan_global_pool},
      {"GlobalMaxPool", {exact}, plan_global_pool},
      {"Softmax LogSoftmax", {float32, half_steps}, plan_softmax},
  };
}

}  // namespace opdiff::onnx
