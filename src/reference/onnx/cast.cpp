#include "reference/elementwise.h"
#include "reference/onnx/quantised.h"
#include "reference/onnx/rules.h"
#include "reference/onnx/steps.h"
#include "tensor/bytes.h"
#include "tensor/minifloat.h"

namespace opdiff::onnx {
namespace {

Value to_integers(const Args& a, const Type& type) {
  const Value& x = a[0];
  if (is_integer(x)) return Value::of_integers(type, x.shape, x.integers());
  const Shape claimed = a.claimed(0, type, x.shape).integers();
  Shape numbers;
  for (const double value : x.values()) {
    const double whole = std::trunc(value);
    // The standard leaves open what lies outside the type's range.
    const bool is_open = saturated(whole, type) != whole || whole == std::ldexp(1, 64 - type.is_signed_integer());
    numbers.push_back(&type == &types::boolean      ? value != 0
                      : is_open && !claimed.empty() ? claimed[numbers.size()]
                                                    : truncated(whole));
  }
  return Value::of_integers(type, x.shape, numbers);
}

Value to_minifloats(const Args& a, const Type& type) {
  const bool saturates = a.flag("saturate", true);
  const std::string rounding = &type == &types::f8e8m0 ? a.text("round_mode", "up") : "nearest";
  Value result = Value::uninitialised(type, a[0].shape);
  for (std::byte* to = result.mutable_data(); double value : a[0].values()) {
    if (rounding != "nearest" && std::isnormal(value)) {
      const double below = std::ldexp(1, std::ilogb(value));
      value = rounding == "up" && std::abs(value) > below ? 2 * below : below;
    }
    *to++ = encode_minifloat(type, value, saturates);
  }
  return result;
}

Result cast(const Args& a, const Type& type) {
  const Value& x = a[0];
  if (&type == x.type) return x;
  const auto holds = [&](bool (*test)(double)) { return std::ranges::any_of(x.values(), test); };
  Result result;
  if (type.kind == Type::Kind::integer) {
    result = to_integers(a, type);
    if (type.bits() < 8 && holds([](double value) { return value != std::trunc(value); }))
      result.doubt = "backends differ on how a fraction becomes a 4-bit integer";
  } else if (is_minifloat(type)) {
    result = to_minifloats(a, type);
    if (a.opset() < 24 && holds([](double value) { return std::isinf(value); }))
      result.doubt = "before opset 24, backends differ on what an infinity becomes in an 8-bit real";
  } else {
    // Backends reach a 16-bit type through float32, and our own 64-bit integers pass through float64.
    const double first_rounding = x.type->block_bytes < 4 || x.type == &types::f32 ? 0
                                  : is_half(type)                                  ? float32_roundoff
                                                                                   : types::f64.roundoff;
    const auto curve = [=](std::span<double> values, std::span<double> slack) {
      for (size_t i = 0; i < values.size(); ++i)
        slack[i] = first_rounding == 0 ? 0 : first_rounding * std::abs(values[i]);
    };
    result = {type, x.shape, keeping(unary(x.view(), curve), {x})};
    result.is_pointwise = true;
  }
  return result;
}

Results plan_bit_cast(const Args& a) {
  const Type& type = a.type("to", *a[0].type);
  require_fit(type.bits() == a[0].type->bits());
  return {unpack(type, a[0].shape, pack(a[0]).data())};
}

}  // namespace

NodeRules cast_rules() {
  using enum Arithmetic;
  return {
      {"Cast",
       {exact},
       [](const Args& a) -> Results {
         require_fit(a.integer("to") != 0);
         return {cast(a, a.type("to", types::f32))};
       }},
      {"CastLike", {exact}, [](const Args& a) -> Results { return {cast(a, *a[1].type)}; }},
      {"BitCast", {exact}, plan_bit_cast},
  };
}

}  // namespace opdiff::onnx
