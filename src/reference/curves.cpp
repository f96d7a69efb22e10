#include "reference/curves.h"

#include <numbers>
#include <vector>

#include "reference/dense.h"
#include "reference/estimate.h"
#include "tensor/half.h"

namespace opdiff::curves {
namespace {

using estimate::difference;
using estimate::product;
using estimate::sum;

template <typename Function>
Curve pointwise(Function function) {
  return [=](std::span<double> values, std::span<double> slack) {
    for (size_t i = 0; i < values.size(); ++i) {
      const Estimate result{function(values[i])};
      values[i] = result.value;
      slack[i] = result.slack;
    }
  };
}

// For a function that jumps at 0, where flushing a denormal changes the result by a whole step.
template <typename Function>
Curve stepped(Function function) {
  return pointwise([=](double x) {
    const Estimate result{function(x)};
    return is_denormal(x) ? between(result, Estimate{function(0)}) : result;
  });
}

Estimate rounded(double value, double ulps) { return {value, ulps * float32_ulp * std::abs(value)}; }

// finish(x, 1 / (1 + exp(-argument(x)))), where the argument is off by up to `argument_ulps`.
template <typename Argument, typename Finish>
Curve via_sigmoid(Argument argument, double argument_ulps, Finish finish) {
  return [=](std::span<double> values, std::span<double> slack) {
    constexpr double reach = 700;  // Of a float64 exp.
    const auto bounded = [&](double x) { return std::min(std::max(argument(x), -reach), reach); };
    const std::span<double> powers = slack;
    for (size_t i = 0; i < values.size(); ++i) powers[i] = -bounded(values[i]);
    exp_in_place(powers);
    for (size_t i = 0; i < values.size(); ++i) {
      const double z = bounded(values[i]);
      const double share = static_cast<double>(z != -reach) / (1 + powers[i]);
      const double relative =
          (1 - share) * estimate::exp_error(rounded(z, argument_ulps)) + float32_ulp + division_error;
      // In the tail the power overflows or its reciprocal is flushed, and the result is 0.
      const Estimate result = finish(values[i], Estimate{share, share * relative + flush_error});
      values[i] = result.value;
      slack[i] = result.slack;
    }
  };
}

// finish(x, tanh(argument(x))). Shaders take tanh(z) as 1 - 2 sigmoid(-2z), so near 0 its error is absolute.
template <typename Argument, typename Finish>
Curve via_tanh(Argument argument, double argument_ulps, Arithmetic arithmetic, Finish finish) {
  // Metal allows its tanh 5 ulp. CUDA's fast maths uses tanh.approx, which is measured to be within 2^-16.4.
  const double relative = arithmetic == Arithmetic::fast_sine ? 0x1p-15 : 5 * float32_ulp;
  return via_sigmoid([=](double x) { return -2 * argument(x); }, argument_ulps,
                     [=](double x, Estimate share) {
                       const double value = 1 - 2 * share.value;
                       return finish(x, Estimate{value, 2 * share.slack + relative * std::abs(value)});
                     });
}

constexpr auto unchanged = [](double x) { return x; };
constexpr auto inner_result = [](double, Estimate result) { return result; };
constexpr auto times_x = [](double x, Estimate share) { return product({x}, share); };
constexpr auto gelu_of = [](double x, Estimate odd_part) { return product({x / 2}, sum({1}, odd_part)); };

// Most backends subtract 1 from exp(x).
Estimate exp_minus_one(double x) { return difference(estimate::exp({x}), {1}); }

// As (x + 3) / 6 or x / 6 + 1 / 2, so on the slope the error is absolute.
Estimate hard_share(double x) {
  return {std::clamp(x / 6 + 0.5, 0.0, 1.0), std::abs(x) < 4 ? division_error + float32_ulp : 0};
}

// Shaders use formula 7.1.26 of Abramowitz and Stegun, which is within 1.5e-7. It takes erfc as an exp (3 ulp) times
// a polynomial (6 ulp) that magnifies the 4.5 ulp of its variable up to 3.5 times. A library's erf is within 2 ulp.
Estimate erf(double x) {
  const double value = std::erf(x);
  return {value, 1.5e-7 + float32_ulp * (2 + 25 * (1 - std::abs(value)))};
}

}  // namespace

// clang-format off
Curve identity() { return pointwise(unchanged); }
Curve abs()      { return pointwise([](double x) { return std::abs(x); }); }
Curve negative() { return pointwise([](double x) { return -x; }); }
Curve sign()     { return stepped([](double x) -> double { return (x > 0) - (x < 0); }); }
Curve step()     { return stepped([](double x) -> double { return x > 0; }); }
Curve floor()    { return stepped([](double x) { return std::floor(x); }); }
Curve ceil()     { return stepped([](double x) { return std::ceil(x); }); }
Curve round()    { return pointwise([](double x) { return std::round(x); }); }
Curve trunc()    { return pointwise([](double x) { return std::trunc(x); }); }
Curve square()   { return pointwise([](double x) { return product({x}, {x}); }); }
Curve exp()      { return pointwise([](double x) { return estimate::exp({x}); }); }
Curve expm1()    { return pointwise([](double x) { return exp_minus_one(x); }); }
Curve log()      { return pointwise([](double x) { return estimate::log({x}); }); }
Curve relu()     { return pointwise([](double x) { return std::max(x, 0.0); }); }
Curve elu()      { return pointwise([](double x) { return x > 0 ? Estimate{x} : exp_minus_one(x); }); }
Curve sigmoid()  { return via_sigmoid(unchanged, 0, inner_result); }

Curve hard_sigmoid() { return pointwise([](double x) { return hard_share(x); }); }
Curve hard_swish()   { return pointwise([](double x) { return times_x(x, hard_share(x)); }); }
// clang-format on

Curve clamp(double low, double high) {
  return pointwise([=](double x) { return std::min(std::max(x, low), high); });
}

Curve affine(double scale, double bias) {
  return pointwise([=](double x) { return sum(product({x}, {scale}), {bias}); });
}

// Vulkan allows the reciprocal (2.5 ulp) of an inverse root (2 ulp).
Curve sqrt() {
  return pointwise([](double x) { return is_denormal(x) ? between({std::sqrt(x)}, {0}) : rounded(std::sqrt(x), 4.5); });
}

Curve sin(Arithmetic arithmetic) {
  return pointwise([=](double x) { return estimate::sinusoid(std::sin(x), {x}, arithmetic); });
}

Curve cos(Arithmetic arithmetic) {
  return pointwise([=](double x) { return estimate::sinusoid(std::cos(x), {x}, arithmetic); });
}

Curve leaky_relu(double slope) {
  return pointwise([=](double x) { return x > 0 ? Estimate{x} : product({x}, {slope}); });
}

Curve xielu(double alpha_negative, double alpha_positive, double beta, double epsilon) {
  return stepped([=](double x) {
    const Estimate bend = x > 0 ? product(product({alpha_positive}, {x}), {x})
                                : product({alpha_negative}, difference(exp_minus_one(std::min(x, epsilon)), {x}));
    return sum(bend, product({beta}, {x}));
  });
}

// Above 20, x is the nearest float32.
Curve softplus() {
  return pointwise([](double x) { return x > 20 ? rounded(x, 3) : estimate::log(sum({1}, estimate::exp({x}))); });
}

// The argument's error comes from rounding the constant and the product.
Curve swish(double steepness) {
  return via_sigmoid([=](double x) { return steepness * x; }, steepness == 1 ? 0 : 1.5, times_x);
}

Curve tanh(Arithmetic arithmetic) { return via_tanh(unchanged, 0, arithmetic, inner_result); }

// The argument takes five steps and two rounded constants.
Curve gelu_tanh(Arithmetic arithmetic) {
  constexpr double root_of_two_over_pi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return via_tanh([](double x) { return root_of_two_over_pi * x * (1 + 0.044715 * x * x); }, 6, arithmetic, gelu_of);
}

Curve gelu_erf() {
  return pointwise([](double x) { return gelu_of(x, erf(x / std::numbers::sqrt2)); });
}

Curve composed(Curve outer, Curve inner) {
  return [outer = std::move(outer), inner = std::move(inner)](std::span<double> values, std::span<double> slack) {
    inner(values, slack);
    outer(values, slack);
  };
}

Curve tabulated(Curve curve, double reach) {
  return [curve = std::move(curve), reach](std::span<double> values, std::span<double> slack) {
    const std::vector<double> arguments(values.begin(), values.end());
    std::vector<float> keys(values.begin(), values.end());
    round_to_half(types::f16, keys);
    for (size_t i = 0; i < values.size(); ++i) values[i] = std::abs(arguments[i]) < reach ? keys[i] : arguments[i];
    curve(values, slack);
    for (size_t i = 0; i < values.size(); ++i) {
      const double entry = std::max(std::abs(values[i]) + slack[i], types::f16.smallest_normal);
      slack[i] += std::abs(arguments[i]) < reach ? float16_roundoff * entry : 0;
    }
  };
}

}  // namespace opdiff::curves
