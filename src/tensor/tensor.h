#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "tensor/type.h"

namespace opdiff {

// Extents, strides or one element's position. Dimension 0 varies fastest, as in ggml; a line along it is a row.
using Dims = std::array<int64_t, 4>;

constexpr int64_t element_count(const Dims& shape) { return shape[0] * shape[1] * shape[2] * shape[3]; }

constexpr int64_t flat_index(const Dims& shape, const Dims& at) {
  return at[0] + shape[0] * (at[1] + shape[1] * (at[2] + shape[2] * at[3]));
}

constexpr Dims position(const Dims& shape, int64_t flat) {
  const int64_t row = flat / shape[0];
  const int64_t plane = row / shape[1];
  return {flat % shape[0], row % shape[1], plane % shape[2], plane / shape[2]};
}

// A strided view of bytes that something else owns. A default one stands for an absent input.
struct Tensor {
  const Type* type = nullptr;
  Dims shape{};
  Dims strides{};  // In bytes. For a quantised type, strides[0] separates blocks.
  const std::byte* data = nullptr;

  static Tensor packed(const Type& type, const Dims& shape, const void* data);

  explicit operator bool() const { return type != nullptr; }
  int64_t size() const { return element_count(shape); }
  int64_t rows() const { return shape[1] * shape[2] * shape[3]; }
  int64_t byte_span() const;
  bool is_packed() const;
  // For a layout from a file: it is whole blocks, nothing is negative, and no size overflows.
  bool is_well_formed() const;

  // Dimension d of the result is dimension order[d] of this tensor.
  Tensor permuted(const std::array<int, 4>& order) const;

  // Decodes `values.size()` elements of one row, from `start` on.
  void read(const Dims& start, std::span<double> values) const;
  void read(const Dims& start, std::span<float> values) const;
  // Decodes elements in flat order, across rows.
  void read_flat(int64_t first, std::span<double> values) const;
  double at(const Dims& where) const;
  std::vector<double> row(int64_t i1, int64_t i2 = 0, int64_t i3 = 0) const;
  std::vector<double> values() const;
};

// "q4_K[1536,576]"
std::string describe(const Tensor& tensor);

// The dimensions up to the last one that is not 1.
int rank(const Dims& shape);

}  // namespace opdiff
