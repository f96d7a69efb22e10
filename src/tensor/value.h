#pragma once

#include <memory>

#include "tensor/tensor.h"

namespace opdiff {

// Any number of extents. As in ONNX and NumPy, and unlike Dims, the last varies fastest.
using Shape = std::vector<int64_t>;

constexpr size_t most_dimensions = 32;
constexpr int64_t most_elements = int64_t{1} << 36;

// Throws std::length_error for a negative extent, or beyond the limits above.
int64_t count_of(std::span<const int64_t> shape);

// What flows along an edge of an ONNX graph: a packed tensor, a sequence of them, or nothing. Copies share the bytes,
// which never change and may be unaligned. An element of fewer than 8 bits takes a whole byte.
struct Value {
  const Type* type = nullptr;  // Of the elements, also for a sequence. Null for nothing.
  Shape shape;
  const std::byte* data = nullptr;
  std::shared_ptr<const void> owner;  // Of `data`. Null if the value only borrows it.
  std::vector<Value> items;
  bool is_sequence = false;
  bool is_optional = false;  // It has ONNX's optional type. Ops see through that.

  // The caller fills it through `mutable_data` before anything shares it.
  static Value uninitialised(const Type& type, Shape shape);
  static Value copy_of(const Type& type, Shape shape, const void* bytes);
  // Reals round to the nearest value of the type. Integers must be in its range.
  static Value of(const Type& type, Shape shape, std::span<const double> values);
  // Keeps the low bits of each. A u64 travels as the int64_t of the same bits.
  static Value of_integers(const Type& type, Shape shape, std::span<const int64_t> values);
  static Value sequence(const Type& type, std::vector<Value> items);

  explicit operator bool() const { return type != nullptr; }
  bool is_tensor() const { return type != nullptr && !is_sequence; }
  int rank() const { return static_cast<int>(shape.size()); }
  int64_t size() const { return is_tensor() ? count_of(shape) : 0; }
  std::span<const std::byte> bytes() const;
  std::byte* mutable_data() const { return const_cast<std::byte*>(data); }

  // The same elements with the dimensions reversed, and those beyond the fourth folded into it. Absent unless a tensor.
  Tensor view() const;
  Value reshaped(Shape new_shape) const;
  // A value that stays valid by itself.
  Value owning() const;

  std::vector<double> values() const;
  std::vector<int64_t> integers() const;  // All 64 bits of an integer type.
};

// Equal in type, shape and bytes.
bool is_same(const Value& a, const Value& b);

// "[1,3,224,224]"
std::string describe(std::span<const int64_t> shape);
// "f32[1,3,224,224]", "i64[]", "sequence of 2 f32", "nothing"
std::string describe(const Value& value);

// The bytes as ONNX and ONNX Runtime store them, with 4-bit and 2-bit elements packed, low bits first.
int64_t packed_size(const Type& type, int64_t count);
std::vector<std::byte> pack(const Value& value);
Value unpack(const Type& type, Shape shape, const std::byte* packed);

}  // namespace opdiff
