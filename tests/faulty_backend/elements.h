// Element-by-element access to strided tensors of f32, f16 or i32 in host memory.
#pragma once

#include <ggml.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

namespace opdiff::faulty {

using Index = std::array<std::int64_t, GGML_MAX_DIMS>;

// For a quantised type, only the start of a row has an address.
std::byte* address(const ggml_tensor& tensor, const Index& index);

float get(const ggml_tensor& tensor, const Index& index);
void set(const ggml_tensor& tensor, const Index& index, float value);

// Whole rows, which must be contiguous. Reading takes any type, and writing takes f32.
std::vector<float> read_row(const ggml_tensor& tensor, const Index& row);
void write_row(const ggml_tensor& tensor, const Index& row, std::span<const float> values);

// The first byte after a tensor.
std::byte* end_of(const ggml_tensor& tensor);

void for_each_index(const ggml_tensor& tensor, const std::function<void(Index)>& visit);
void for_each_row(const ggml_tensor& tensor, const std::function<void(Index)>& visit);

void transform(const ggml_tensor& tensor, const std::function<float(float)>& function);
void multiply(const ggml_tensor& tensor, float gain);

// Sets every element whose index along `dim` is `first` or more.
void fill_from(const ggml_tensor& tensor, int dim, std::int64_t first, float value);

// Gives a tensor the strides that it would have if it were contiguous.
void assume_contiguous(ggml_tensor& tensor);

// Rounds toward zero, keeping `bits` bits after the leading one.
float truncate_mantissa(float value, int bits);

constexpr std::int64_t round_down(std::int64_t count, std::int64_t multiple) { return count - (count % multiple); }

constexpr std::int64_t shortfall(std::int64_t count, std::int64_t multiple) {
  return (multiple - (count % multiple)) % multiple;
}

}  // namespace opdiff::faulty
