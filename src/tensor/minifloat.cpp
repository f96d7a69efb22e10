#include "tensor/minifloat.h"

#include <algorithm>
#include <cmath>

namespace opdiff {
namespace {

constexpr int e5m2_infinity = 0x7c;

int fraction_bits(const Type& type) { return -std::ilogb(type.roundoff) - 1; }
int sign_bit(const Type& type) { return 1 << (type.bits() - 1); }

// These use the code of -0 for their only NaN.
bool has_unsigned_zero(const Type& type) { return &type == &types::f8e4m3fnuz || &type == &types::f8e5m2fnuz; }

}  // namespace

float decode_minifloat(const Type& type, std::byte code) {
  const int bits = static_cast<int>(code);
  if (&type == &types::f8e8m0) return bits == 0xff ? NAN : std::ldexp(1.0F, bits - 127);
  if (has_unsigned_zero(type) && bits == sign_bit(type)) return NAN;
  const int size = bits & (sign_bit(type) - 1);
  const int steps = 1 << fraction_bits(type);
  const int exponent = size / steps;
  double value = type.smallest_normal / steps * (exponent == 0 ? size : std::ldexp(steps + size % steps, exponent - 1));
  if (value > type.largest) value = &type == &types::f8e5m2 && size == e5m2_infinity ? INFINITY : NAN;
  return static_cast<float>((bits & sign_bit(type)) != 0 ? -value : value);
}

std::byte encode_minifloat(const Type& type, double value, bool saturates) {
  if (&type == &types::f8e8m0) {
    if (std::isnan(value)) return std::byte{0xff};
    const double size = std::clamp(std::abs(value), 0x1p-128, 0x1p128);
    const int exponent = std::ilogb(size * 4 / 3) + 127;
    return std::byte(saturates ? std::clamp(exponent, 0, 254) : exponent < 0 ? 0xff : exponent);
  }
  const int sign = std::signbit(value) ? sign_bit(type) : 0;
  const bool has_nan = &type != &types::f4e2m1;
  const auto nan = std::byte(has_unsigned_zero(type) || !has_nan ? sign_bit(type) : sign | 0x7f);
  if (std::isnan(value)) return nan;

  double size = std::abs(value);
  if (saturates || !has_nan) size = std::min(size, type.largest);
  const int binade = std::ilogb(std::clamp(size, type.smallest_normal, 2 * type.largest));
  const double step = std::ldexp(2 * type.roundoff, binade);
  const double steps = std::nearbyint(size / step);
  if (steps * step > type.largest) return &type == &types::f8e5m2 ? std::byte(sign | e5m2_infinity) : nan;
  const int code = ((binade - std::ilogb(type.smallest_normal)) << fraction_bits(type)) + static_cast<int>(steps);
  return std::byte(code == 0 && has_unsigned_zero(type) ? 0 : sign | code);
}

}  // namespace opdiff
