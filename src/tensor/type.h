#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace opdiff {

// An element type, under ggml's name for it. Types are unique, so their addresses compare.
struct Type {
  enum class Kind { real, integer, quantised };

  std::string_view name;
  Kind kind = Kind::real;
  int64_t block = 1;  // Elements that are stored together.
  int64_t block_bytes = 0;

  // Real types only.
  double roundoff = 0;  // Half the spacing of the values in [1, 2).
  double smallest_normal = 0;
  double largest = 0;

  // Quantised types only: ggml's definition of the format. `quantise` is null where it needs an importance matrix.
  void (*dequantise)(const void* blocks, float* values, int64_t count) = nullptr;
  void (*quantise)(const float* values, void* blocks, int64_t count) = nullptr;

  // ONNX's types only.
  int narrow_bits = 0;  // If it has fewer than 8. Each element still takes a byte.
  bool is_unsigned = false;

  int bits() const { return narrow_bits > 0 ? narrow_bits : static_cast<int>(8 * block_bytes); }
  bool is_signed_integer() const { return kind == Kind::integer && !is_unsigned; }
  bool is_quantised() const { return kind == Kind::quantised; }
  bool is_readable() const { return !is_quantised() || dequantise != nullptr; }
};

namespace types {
extern const Type f64, f32, f16, bf16, i8, i16, i32, i64;
// Only ONNX has these.
extern const Type u8, u16, u32, u64, boolean, i4, u4, i2, u2;
extern const Type f8e4m3, f8e4m3fnuz, f8e5m2, f8e5m2fnuz, f8e8m0, f4e2m1;
}  // namespace types

// Null if there is no such type.
const Type* find_type(std::string_view name);

}  // namespace opdiff
