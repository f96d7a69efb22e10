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

  bool is_quantised() const { return kind == Kind::quantised; }
  bool is_readable() const { return !is_quantised() || dequantise != nullptr; }
};

namespace types {
extern const Type f64, f32, f16, bf16, i8, i16, i32, i64;
}

// Null if there is no such type.
const Type* find_type(std::string_view name);

}  // namespace opdiff
