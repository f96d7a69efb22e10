#include "tensor/tensor.h"

#include <algorithm>
#include <cstring>

#include "tensor/half.h"
#include "tensor/minifloat.h"

namespace opdiff {
namespace {

// Decoding goes through the stack in pieces. This is a multiple of every block size.
constexpr int64_t piece = 1024;

template <typename Stored, typename Value>
void read_plain(const std::byte* from, int64_t stride, std::span<Value> values) {
  const auto load = [&](int64_t offset) {
    Stored stored;
    std::memcpy(&stored, from + offset, sizeof stored);
    return static_cast<Value>(stored);
  };
  const int64_t count = std::ssize(values);
  if (stride == sizeof(Stored)) {  // A constant stride lets the compiler vectorise.
    for (int64_t i = 0; i < count; ++i) values[i] = load(i * int64_t{sizeof(Stored)});
  } else {
    for (int64_t i = 0; i < count; ++i) values[i] = load(i * stride);
  }
}

// Decodes whole blocks of a 16-bit or quantised type.
void decode_blocks(const Type& type, const std::byte* from, int64_t stride, std::span<float> values) {
  if (stride != type.block_bytes) {
    std::array<std::byte, piece * sizeof(float)> gathered;
    for (int64_t first = 0; first < std::ssize(values); first += piece) {
      const int64_t count = std::min(piece, std::ssize(values) - first);
      for (int64_t block = 0; block < count / type.block; ++block, from += stride) {
        std::memcpy(&gathered[block * type.block_bytes], from, type.block_bytes);
      }
      decode_blocks(type, gathered.data(), type.block_bytes, values.subspan(first, count));
    }
  } else if (type.is_quantised()) {
    type.dequantise(from, values.data(), std::ssize(values));
  } else if (is_minifloat(type)) {
    for (float& value : values) value = decode_minifloat(type, *from++);
  } else {
    widen_halves(type, from, values);
  }
}

template <typename Value>
void read_row(const Tensor& tensor, const Dims& start, std::span<Value> values) {
  const Type& type = *tensor.type;
  const int64_t stride = tensor.strides[0];
  const std::byte* from = tensor.data + start[0] / type.block * stride;
  for (int d = 1; d < 4; ++d) from += start[d] * tensor.strides[d];

  if (&type == &types::f32) return read_plain<float>(from, stride, values);
  if (&type == &types::i32) return read_plain<int32_t>(from, stride, values);
  if (&type == &types::i64) return read_plain<int64_t>(from, stride, values);
  if (&type == &types::i16) return read_plain<int16_t>(from, stride, values);
  if (&type == &types::f64) return read_plain<double>(from, stride, values);
  if (&type == &types::u16) return read_plain<uint16_t>(from, stride, values);
  if (&type == &types::u32) return read_plain<uint32_t>(from, stride, values);
  if (&type == &types::u64) return read_plain<uint64_t>(from, stride, values);
  if (type.is_signed_integer()) return read_plain<int8_t>(from, stride, values);
  if (type.is_unsigned) return read_plain<uint8_t>(from, stride, values);

  int64_t skip = start[0] % type.block;
  if constexpr (std::is_same_v<Value, float>) {
    if (skip == 0 && values.size() % type.block == 0) return decode_blocks(type, from, stride, values);
  }
  std::array<float, piece> decoded;
  for (; !values.empty(); skip = 0, from += piece / type.block * stride) {
    const int64_t count = std::min(piece - skip, std::ssize(values));
    const int64_t whole = (skip + count + type.block - 1) / type.block * type.block;
    decode_blocks(type, from, stride, std::span(decoded).first(whole));
    std::copy_n(&decoded[skip], count, values.begin());
    values = values.subspan(count);
  }
}

}  // namespace

Tensor Tensor::packed(const Type& type, const Dims& shape, const void* data) {
  const int64_t row_bytes = shape[0] / type.block * type.block_bytes;
  const Dims strides{type.block_bytes, row_bytes, row_bytes * shape[1], row_bytes * shape[1] * shape[2]};
  return {&type, shape, strides, static_cast<const std::byte*>(data)};
}

int64_t Tensor::byte_span() const {
  if (size() == 0) return 0;
  int64_t bytes = type->block_bytes + (shape[0] / type->block - 1) * strides[0];
  for (int d = 1; d < 4; ++d) bytes += (shape[d] - 1) * strides[d];
  return bytes;
}

bool Tensor::is_packed() const {
  const Dims dense = packed(*type, shape, data).strides;
  for (int d = 0; d < 4; ++d) {
    if (shape[d] != 1 && strides[d] != dense[d]) return false;
  }
  return true;
}

bool Tensor::is_well_formed() const {
  constexpr double limit = 0x1p48;
  double elements = 1;
  double bytes = 0;
  for (int d = 0; d < 4; ++d) {
    if (shape[d] < 0 || strides[d] < 0) return false;
    elements *= static_cast<double>(std::max<int64_t>(shape[d], 1));
    bytes += static_cast<double>(shape[d]) * static_cast<double>(strides[d]);
  }
  return elements < limit && bytes < limit && shape[0] % type->block == 0;
}

Tensor Tensor::permuted(const std::array<int, 4>& order) const {
  Tensor result = *this;
  for (int d = 0; d < 4; ++d) {
    result.shape[d] = shape[order[d]];
    result.strides[d] = strides[order[d]];
  }
  return result;
}

void Tensor::read(const Dims& start, std::span<double> values) const { read_row(*this, start, values); }
void Tensor::read(const Dims& start, std::span<float> values) const { read_row(*this, start, values); }

void Tensor::read_flat(int64_t first, std::span<double> values) const {
  if (is_packed()) return packed(*type, shape, data).read({first, 0, 0, 0}, values);
  while (!values.empty()) {
    const Dims start = position(shape, first);
    const int64_t count = std::min(shape[0] - start[0], std::ssize(values));
    read(start, values.first(count));
    values = values.subspan(count);
    first += count;
  }
}

double Tensor::at(const Dims& where) const {
  double value = 0;
  read(where, std::span(&value, 1));
  return value;
}

std::vector<double> Tensor::row(int64_t i1, int64_t i2, int64_t i3) const {
  std::vector<double> result(shape[0]);
  read({0, i1, i2, i3}, result);
  return result;
}

std::vector<double> Tensor::values() const {
  std::vector<double> result(size());
  read_flat(0, result);
  return result;
}

int rank(const Dims& shape) {
  int count = 4;
  while (count > 1 && shape[count - 1] == 1) --count;
  return count;
}

std::string describe(const Tensor& tensor) {
  std::string text(tensor.type->name);
  for (int d = 0; d < rank(tensor.shape); ++d) text += (d == 0 ? "[" : ",") + std::to_string(tensor.shape[d]);
  return text + "]";
}

}  // namespace opdiff
