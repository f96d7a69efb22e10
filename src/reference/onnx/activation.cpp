// Functions of one number.
#include "reference/elementwise.h"
#include "reference/onnx/rules.h"
#include "reference/onnx/steps.h"

namespace opdiff::onnx {
namespace {

using enum Arithmetic;
using estimate::difference;
using estimate::product;
using estimate::sum;

// A rational function for sigmoid or tanh, or a sine after a float32 reduction of its angle, errs by a few roundoffs
// of the function's largest value wherever it is.
constexpr double approximation_error = 8 * float32_roundoff;

// How an approximation's absolute error reaches the result.
enum class Carried { directly, times_x };

Curve pointwise(std::function<Estimate(double)> function) {
  return [function = std::move(function)](std::span<double> values, std::span<double> slack) {
    for (size_t i = 0; i < values.size(); ++i) {
      const Estimate result = function(values[i]);
      values[i] = result.value;
      slack[i] = result.slack;
    }
  };
}

// CUDA's library is within 4 ulp for these.
template <double (*function)(double)>
Curve from_library() {
  return pointwise([](double x) { return Estimate{function(x), 4 * float32_ulp * std::abs(function(x))}; });
}

Work shaped_by(const Args& a, const Value& x, const Curve& curve, Carried carried) {
  const double coarseness = a.arithmetic == half_steps ? a[0].type->roundoff / float32_ulp : 1;
  if (a.arithmetic != approximation && a.arithmetic != half_steps) return keeping(unary(x.view(), curve), {x});
  const auto rough = [=](std::span<double> values, std::span<double> slack) {
    const std::vector<double> arguments(values.begin(), values.end());
    curve(values, slack);
    for (size_t i = 0; i < values.size(); ++i) {
      slack[i] =
          coarseness * slack[i] + approximation_error * (carried == Carried::times_x ? std::abs(arguments[i]) : 1);
    }
  };
  return keeping(unary(x.view(), rough), {x});
}

Results apply(const Args& a, const Curve& curve, Carried carried = Carried::directly) {
  const Value& x = a[0];
  if (is_integer(x)) throw NoReference("it is not supported on integers");
  Result result{*x.type, x.shape, shaped_by(a, x, curve, carried)};
  result.is_pointwise = true;
  return {result};
}

Results apply_to_any(const Args& a, const Curve& curve, int64_t (*on_integer)(int64_t x, bool is_negative)) {
  if (!is_integer(a[0])) return apply(a, curve);
  Shape numbers = a[0].integers();
  for (int64_t& x : numbers) x = on_integer(x, x < 0 && !a[0].type->is_unsigned);
  return {Value::of_integers(*a[0].type, a[0].shape, numbers)};
}

int64_t negated(int64_t x) { return static_cast<int64_t>(-static_cast<uint64_t>(x)); }

Estimate scaled_expm1(double scale, Estimate x) { return product({scale}, difference(estimate::exp(x), {1})); }

Curve exponential_linear(double alpha, double gamma, double width) {
  return pointwise([=](double x) {
    const Estimate y = x > 0 ? Estimate{x} : scaled_expm1(alpha, estimate::quotient({x}, {width}));
    return gamma == 1 ? y : product({gamma}, y);
  });
}

// The sum is rounded before the function, whose slope is below 1.2.
Results biased_gelu(const Args& a, const Curve& gelu) {
  if (!a.has(1)) return apply(a, gelu, Carried::times_x);
  const Evaluated input = evaluate(plan_as("Add", {a[0], a[1]}, float32));
  const double roundoff = 1.2 * step_roundoff(*a[0].type);
  const Broadcast sums(input.value, input.value.shape);
  return {
      {*a[0].type, input.value.shape, widened(shaped_by(a, input.value, gelu, Carried::times_x), [=](const Stretch& s) {
         for (size_t i = 0; const double x : sums.along(s)) s.slack[i++] += roundoff * std::abs(x);
       })}};
}

Results plan_gelu(const Args& a) {
  const std::string form = a.text("approximate", "none");
  if (form != "none" && form != "tanh") throw unknown_mode(form);
  return apply(a, form == "tanh" ? curves::gelu_tanh(float32) : curves::gelu_erf(), Carried::times_x);
}

Results plan_hard_sigmoid(const Args& a) {
  const double alpha = a.real("alpha", 0.2F);
  const double beta = a.real("beta", 0.5F);
  return apply(a, pointwise([=](double x) {
                 const Estimate line = sum(product({alpha}, {x}), {beta});
                 return Estimate{std::clamp(line.value, 0.0, 1.0), std::abs(line.value) < 2 ? line.slack : 0};
               }));
}

Results plan_shrink(const Args& a) {
  const double bias = a.real("bias", 0);
  const double limit = a.real("lambd", 0.5F);
  return apply(a, pointwise([=](double x) {
                 return std::abs(x) <= limit ? Estimate{} : difference({x}, {x < 0 ? -bias : bias});
               }));
}

// A backend may flush a denormal, which gives -Inf, or raise it to the smallest normal number.
Results plan_log(const Args& a) {
  const double lowest = a[0].type == &types::f64 ? -INFINITY : std::log(double{FLT_MIN});
  Results results = apply(
      a, pointwise([=](double x) {
        if (!is_denormal(x)) return estimate::log({x});
        return Estimate{std::log(x), std::max(lowest - std::log(x), 0.0) + 3 * float32_ulp * std::abs(std::log(x))};
      }));
  const Value claimed = a.claimed(0, *a[0].type, a[0].shape);
  if (!claimed) return results;
  results[0].work = widened(results[0].work, [=, actual = Broadcast(claimed, claimed.shape)](const Stretch& s) {
    for (size_t i = 0; const double y : actual.along(s)) {
      if (y == -INFINITY && s.value[i] < lowest) s.slack[i] = any_value;
      ++i;
    }
  });
  return results;
}

Results test_each(const Args& a, const std::function<bool(double)>& test) {
  std::vector<double> values = a[0].values();
  for (double& value : values) value = test(value);
  return {Value::of(types::boolean, a[0].shape, values)};
}

Results plan_is_inf(const Args& a) {
  const bool up = a.flag("detect_positive", true);
  const bool down = a.flag("detect_negative", true);
  return test_each(a, [=](double x) { return std::isinf(x) && (x > 0 ? up : down); });
}

template <Curve (*curve)()>
Results plain(const Args& a) {
  return apply(a, curve());
}

}  // namespace

NodeRules activation_rules() {
  const std::vector one_step{float32};
  const std::vector steps{float32, half_steps};
  const std::vector approximated{float32, approximation, half_steps};
  return {
      {"Abs",
       {exact},
       [](const Args& a) {
         return apply_to_any(a, curves::abs(),
                             [](int64_t x, bool is_negative) { return is_negative ? negated(x) : x; });
       }},
      {"Neg",
       {exact},
       [](const Args& a) { return apply_to_any(a, curves::negative(), [](int64_t x, bool) { return negated(x); }); }},
      {"Sign",
       {exact},
       [](const Args& a) {
         const Curve sign = pointwise([](double x) { return Estimate{x > 0 ? 1 : x < 0 ? -1 : x}; });
         return apply_to_any(a, sign, [](int64_t x, bool is_negative) -> int64_t { return is_negative ? -1 : x != 0; });
       }},
      {"Relu",
       {exact},
       [](const Args& a) {
         return apply_to_any(a, curves::relu(), [](int64_t x, bool is_negative) { return is_negative ? 0 : x; });
       }},
      {"Floor",
       {exact},
       [](const Args& a) { return apply(a, pointwise([](double x) { return Estimate{std::floor(x)}; })); }},
      {"Ceil",
       {exact},
       [](const Args& a) { return apply(a, pointwise([](double x) { return Estimate{std::ceil(x)}; })); }},
      {"Round",
       {exact},
       [](const Args& a) { return apply(a, pointwise([](double x) { return Estimate{std::nearbyint(x)}; })); }},
      {"ThresholdedRelu",
       {exact},
       [](const Args& a) {
         return apply(a, pointwise([limit = a.real("alpha", 1)](double x) { return Estimate{x <= limit ? 0 : x}; }));
       }},
      {"IsNaN", {exact}, [](const Args& a) { return test_each(a, [](double x) { return std::isnan(x); }); }},
      {"IsInf", {exact}, plan_is_inf},
      {"Not", {exact}, [](const Args& a) { return test_each(a, [](double x) { return x == 0; }); }},
      {"Reciprocal", one_step,
       [](const Args& a) { return apply(a, pointwise([](double x) { return estimate::quotient({1}, {x}); })); }},
      {"Sqrt", one_step, plain<curves::sqrt>},
      {"Exp", one_step, plain<curves::exp>},
      {"Log", one_step, plan_log},
      {"LeakyRelu", steps, [](const Args& a) { return apply(a, curves::leaky_relu(a.real("alpha", 0.01F))); }},
      {"Elu", steps, [](const Args& a) { return apply(a, exponential_linear(a.real("alpha", 1), 1, 1)); }},
      {"Celu", steps,
       [](const Args& a) { return apply(a, exponential_linear(a.real("alpha", 1), 1, a.real("alpha", 1))); }},
      {"Selu", steps,
       [](const Args& a) {
         return apply(a, exponential_linear(a.real("alpha", 1.67326319F), a.real("gamma", 1.05070102F), 1));
       }},
      {"Softplus", steps, plain<curves::softplus>},
      {"Softsign", steps,
       [](const Args& a) {
         return apply(a, pointwise([](double x) { return estimate::quotient({x}, sum({1}, {std::abs(x)})); }));
       }},
      {"HardSigmoid", steps, plan_hard_sigmoid},
      {"HardSwish", steps, plain<curves::hard_swish>},
      {"Shrink", steps, plan_shrink},
      {"Sin", approximated, [](const Args& a) { return apply(a, curves::sin(float32)); }},
      {"Cos", approximated, [](const Args& a) { return apply(a, curves::cos(float32)); }},
      {"Tan", approximated, plain<from_library<std::tan>>},
      {"Asin", approximated, plain<from_library<std::asin>>},
      {"Acos", approximated, plain<from_library<std::acos>>},
      {"Atan", approximated, plain<from_library<std::atan>>},
      {"Sinh", approximated, plain<from_library<std::sinh>>},
      {"Cosh", approximated, plain<from_library<std::cosh>>},
      {"Asinh", approximated, plain<from_library<std::asinh>>},
      {"Acosh", approximated, plain<from_library<std::acosh>>},
      {"Atanh", approximated, plain<from_library<std::atanh>>},
      {"Erf", approximated, plain<from_library<std::erf>>},
      {"Tanh", approximated, plain<from_library<std::tanh>>},
      {"Sigmoid", approximated, plain<curves::sigmoid>},
      {"Swish", approximated,
       [](const Args& a) { return apply(a, curves::swish(a.real("alpha", 1)), Carried::times_x); }},
      {"ms.QuickGelu", approximated,
       [](const Args& a) { return apply(a, curves::swish(a.real("alpha", 1.702F)), Carried::times_x); }},
      {"Gelu ms.Gelu", approximated, plan_gelu},
      {"ms.BiasGelu", approximated, [](const Args& a) { return biased_gelu(a, curves::gelu_erf()); }},
      {"ms.FastGelu", approximated, [](const Args& a) { return biased_gelu(a, curves::gelu_tanh(float32)); }},
  };
}

}  // namespace opdiff::onnx
