// Elementwise ops of several inputs, which broadcast.
#include <numeric>

#include "reference/onnx/rules.h"
#include "reference/onnx/steps.h"
#include "tensor/arrange.h"
#include "tensor/bytes.h"

namespace opdiff::onnx {
namespace {

using enum Arithmetic;

Shape common_shape(const Args& a) {
  Shape shape = a[0].shape;
  for (int i = 1; i < a.count(); ++i) shape = broadcast_shape(shape, a[i].shape);
  return shape;
}

template <typename Operation>
Results on_reals(const Args& a, Operation operation) {
  const Shape shape = common_shape(a);
  const auto fill = [=, left = Broadcast(a[0], shape), right = Broadcast(a[1], shape)](const Stretch& s) {
    left.read(s.first, s.value);
    right.read(s.first, s.slack);
    for (size_t i = 0; i < s.value.size(); ++i) {
      const Estimate result = operation(Estimate{s.value[i]}, Estimate{s.slack[i]});
      s.value[i] = result.value;
      s.slack[i] = result.slack;
    }
  };
  Result result{*a[0].type, shape, by_stretches(count_of(shape), fill)};
  result.is_pointwise = true;
  return {result};
}

// Wide enough for every integer type, signed or not. A result wraps around to its type.
using Wide = __int128;

Wide widen(int64_t bits, const Type& type) { return type.is_unsigned ? Wide{static_cast<uint64_t>(bits)} : Wide{bits}; }

// An operation gives nothing where the standard leaves the result open.
Results on_integers(const Args& a, const std::function<std::optional<Wide>(Wide, Wide)>& operation) {
  require_fit(is_integer(a[0]) && is_integer(a[1]));
  const Shape shape = common_shape(a);
  Shape left = broadcast(a[0], shape).integers();
  const Shape right = broadcast(a[1], shape).integers();
  const Shape claimed = a.claimed(0, *a[0].type, shape).integers();
  for (size_t i = 0; i < left.size(); ++i) {
    const std::optional<Wide> result = operation(widen(left[i], *a[0].type), widen(right[i], *a[1].type));
    left[i] = result ? static_cast<int64_t>(*result) : claimed.empty() ? 0 : claimed[i];
  }
  return {Value::of_integers(*a[0].type, shape, left)};
}

template <Estimate (*on_real)(Estimate, Estimate)>
Results on_numbers(const Args& a, Wide (*on_integer)(Wide, Wide)) {
  require_fit(a[0].type == a[1].type);
  return is_integer(a[0]) ? on_integers(a, on_integer)
                          : on_reals(a, [](Estimate x, Estimate y) { return on_real(x, y); });
}

Wide wrapping_product(Wide x, Wide y) {
  return static_cast<int64_t>(static_cast<uint64_t>(x) * static_cast<uint64_t>(y));
}

Wide divisor(Wide y) {
  if (y == 0) throw NoReference("it divides an integer by 0");
  return y;
}

Results plan_mod(const Args& a) {
  const bool follows_dividend = a.flag("fmod");
  if (!is_integer(a[0])) {
    if (!follows_dividend) throw NoReference("fmod=0 is not defined for reals");
    return on_reals(a, [](Estimate x, Estimate y) { return Estimate{std::fmod(x.value, y.value)}; });
  }
  return on_integers(a, [=](Wide x, Wide y) {
    const Wide rest = x % divisor(y);
    return follows_dividend || rest == 0 || (rest < 0) == (y < 0) ? rest : rest + y;
  });
}

// A GPU takes exp2(y log2 x), so the error grows with the result's exponent.
Estimate power(Estimate x, Estimate y) {
  const double value = y.value == 2 ? x.value * x.value : std::pow(x.value, y.value);
  const double exponent = std::isnormal(value) ? std::abs(std::ilogb(value)) + 1 : 0;
  return {value, float32_exp_error(exponent) * std::abs(value) + flush_error};
}

Results plan_pow(const Args& a) {
  if (!is_integer(a[0])) return on_reals(a, power);
  const Type& type = *a[0].type;
  if (!is_integer(a[1])) {
    // The fraction is cut off, and a power that is whole may fall just short.
    Result result = on_reals(a, power)[0];
    result.work = then(result.work, [](const Stretch& s) {
      for (size_t i = 0; i < s.value.size(); ++i) {
        s.slack[i] = std::trunc(std::abs(s.value[i]) + s.slack[i]) - std::trunc(std::abs(s.value[i]) - s.slack[i]);
        s.value[i] = std::trunc(s.value[i]);
      }
    });
    return {result};
  }
  const Wide limit = Wide{1} << (type.bits() - type.is_signed_integer());
  return on_integers(a, [=](Wide x, Wide y) -> std::optional<Wide> {
    if (x == 1 || x == -1) return y % 2 == 0 ? 1 : x;
    if (x == 0) return y < 0 ? std::nullopt : std::optional<Wide>(y == 0);
    Wide result = y >= 0;
    for (; y > 0; --y) {
      if (__builtin_mul_overflow(result, x, &result) || result >= limit || result < -limit) return std::nullopt;
    }
    return result;
  });
}

Results plan_prelu(const Args& a) {
  require_fit(common_shape(a) == a[0].shape);
  if (is_integer(a[0]))
    return on_integers(a, [](Wide x, Wide slope) { return x < 0 ? wrapping_product(x, slope) : x; });
  return on_reals(a, [](Estimate x, Estimate slope) { return x.value < 0 ? estimate::product(x, slope) : x; });
}

Results plan_shift(const Args& a) {
  const bool is_left = a.text("direction", "") == "LEFT";
  return on_integers(a, [=, bits = a[0].type->bits()](Wide x, Wide y) -> std::optional<Wide> {
    if (y < 0 || y >= bits) return std::nullopt;
    return is_left ? x << y : x >> y;
  });
}

template <typename Operation>
Results bitwise(const Args& a) {
  return on_integers(a, Operation());
}

Results plan_bitwise_not(const Args& a) {
  Shape numbers = a[0].integers();
  for (int64_t& x : numbers) x = ~x;
  return {Value::of_integers(*a[0].type, a[0].shape, numbers)};
}

template <typename Comparison>
Value compared(const Value& left, const Value& right) {
  const Shape shape = broadcast_shape(left.shape, right.shape);
  const std::vector<long double> x = keys_of(broadcast(left, shape));
  const std::vector<long double> y = keys_of(broadcast(right, shape));
  Value result = Value::uninitialised(types::boolean, shape);
  for (size_t i = 0; i < x.size(); ++i) result.mutable_data()[i] = std::byte{Comparison()(x[i], y[i])};
  return result;
}

template <typename Comparison>
Results compare(const Args& a) {
  return {compared<Comparison>(a[0], a[1])};
}

Value chosen(const Value& condition, const Value& x, const Value& y) {
  require_fit(x.type == y.type && condition.type == &types::boolean);
  const Shape shape = broadcast_shape(condition.shape, broadcast_shape(x.shape, y.shape));
  const Value flags = broadcast(condition, shape);
  const std::array sides{broadcast(y, shape), broadcast(x, shape)};
  Value result = Value::uninitialised(*x.type, shape);
  const int64_t width = x.type->block_bytes;
  for (int64_t i = 0, count = result.size(); i < count; ++i)
    std::copy_n(sides[flags.data[i] != std::byte{}].data + i * width, width, result.mutable_data() + i * width);
  return result;
}

// `Order` says which of two wins. A NaN wins against all.
template <typename Order>
Results extreme(const Args& a) {
  Result result = a[0];
  for (int i = 1; i < a.count(); ++i) {
    const Value& next = a[i];
    const auto wins = [](long double x, long double y) { return Order()(x, y) || std::isnan(x); };
    if (is_integer(a[0])) {
      result = chosen(compared<decltype(wins)>(next, result.value), next, result.value);
    } else {
      const Call pair{.inputs = {i == 1 ? a[0] : evaluate(result).value, next}};
      result = on_reals({pair}, [=](Estimate x, Estimate y) { return wins(y.value, x.value) ? y : x; })[0];
      result.value.type = a[0].type;
    }
  }
  return {result};
}

Results plan_clip(const Args& a) {
  const Value& x = a[0];
  const auto bound = [&](int input, const char* name, float otherwise) {
    return a.opset() < 11 ? scalar_of(a.real(name, otherwise), *x.type)
           : a.has(input) ? a[input].reshaped({})
                          : Value();
  };
  const Value low = bound(1, "min", -FLT_MAX);
  const Value high = bound(2, "max", FLT_MAX);
  if (is_integer(x)) {
    const Value raised = low ? plan_as("Max", {x, low}, exact).value : x;
    return {high ? plan_as("Min", {raised, high}, exact) : raised};
  }
  // A bound that is left out is the end of the type's finite range.
  const double lowest = low ? low.values()[0] : -x.type->largest;
  const double highest = high ? high.values()[0] : x.type->largest;
  const auto fill = [=](const Stretch& s) {
    x.view().read_flat(s.first, s.value);
    for (double& value : s.value) value = std::min(std::max(value, lowest), highest);
  };
  Result result{*x.type, x.shape, by_stretches(x.size(), fill)};
  if ((!low || !high) && std::ranges::any_of(x.values(), [](double value) { return std::isinf(value); }))
    result.doubt = "backends differ on whether a bound that is left out stops an infinity";
  return {result};
}

// Sum and Mean, in any order.
Results plan_sum(const Args& a) {
  require_fit(!is_integer(a[0]));
  const Shape shape = common_shape(a);
  std::vector<Broadcast> terms;
  terms.reserve(a.count());
  for (int i = 0; i < a.count(); ++i) terms.emplace_back(a[i], shape);
  const bool is_mean = a.op() == "Mean";
  const double factor = is_mean ? 1.0 / a.count() : 1;
  const double error = step_roundoff(*a[0].type) * (a.count() - 1 + 3 * is_mean);
  const auto fill = [=](const Stretch& s) {
    for (const Broadcast& term : terms) {
      for (size_t i = 0; const double x : term.along(s)) {
        s.value[i] += factor * x;
        s.slack[i++] += error * factor * std::abs(x) + flush_error;
      }
    }
  };
  return {{*a[0].type, shape, by_stretches(count_of(shape), fill)}};
}

}  // namespace

NodeRules arithmetic_rules() {
  return {
      {"Add",
       {float32},
       [](const Args& a) { return on_numbers<estimate::sum>(a, [](Wide x, Wide y) { return x + y; }); }},
      {"Sub",
       {float32},
       [](const Args& a) { return on_numbers<estimate::difference>(a, [](Wide x, Wide y) { return x - y; }); }},
      {"Mul", {float32}, [](const Args& a) { return on_numbers<estimate::product>(a, wrapping_product); }},
      {"Div",
       {float32},
       [](const Args& a) { return on_numbers<estimate::quotient>(a, [](Wide x, Wide y) { return x / divisor(y); }); }},
      {"Pow", {float32}, plan_pow},
      {"PRelu", {float32}, plan_prelu},
      {"Sum Mean", {float32}, plan_sum},
      {"Mod", {exact}, plan_mod},
      {"Max", {exact}, extreme<std::greater<>>},
      {"Min", {exact}, extreme<std::less<>>},
      {"Clip", {exact}, plan_clip},
      {"And BitwiseAnd", {exact}, bitwise<std::bit_and<Wide>>},
      {"Or BitwiseOr", {exact}, bitwise<std::bit_or<Wide>>},
      {"Xor BitwiseXor", {exact}, bitwise<std::bit_xor<Wide>>},
      {"BitwiseNot", {exact}, plan_bitwise_not},
      {"BitShift", {exact}, plan_shift},
      {"Equal", {exact}, compare<std::equal_to<>>},
      {"Less", {exact}, compare<std::less<>>},
      {"LessOrEqual", {exact}, compare<std::less_equal<>>},
      {"Greater", {exact}, compare<std::greater<>>},
      {"GreaterOrEqual", {exact}, compare<std::greater_equal<>>},
      {"Where", {exact}, [](const Args& a) -> Results { return {chosen(a[0], a[1], a[2])}; }},
  };
}

}  // namespace opdiff::onnx
