#include "tensor/bytes.h"

#include <ggml.h>

#include <cmath>
#include <cstring>

#include "tensor/minifloat.h"

namespace opdiff {
namespace {

template <typename Stored, typename Convert = std::identity>
void store(std::span<const double> values, std::byte* to, Convert convert = {}) {
  for (const double value : values) {
    const auto stored = static_cast<Stored>(convert(value));
    std::memcpy(to, &stored, sizeof stored);
    to += sizeof stored;
  }
}

}  // namespace

int64_t truncated(double value) {
  if (value >= 0x1p63 && value < 0x1p64) return static_cast<int64_t>(static_cast<uint64_t>(value));
  return std::abs(value) < 0x1p63 ? static_cast<int64_t>(value) : INT64_MIN;
}

void encode_packed(const Type& type, std::span<const double> values, std::byte* to) {
  if (&type == &types::f32) return store<float>(values, to);
  if (&type == &types::f64) return store<double>(values, to);
  if (&type == &types::f16) return store<ggml_fp16_t>(values, to, ggml_fp32_to_fp16);
  if (&type == &types::bf16) return store<ggml_bf16_t>(values, to, ggml_fp32_to_bf16);
  if (is_minifloat(type))
    return store<std::byte>(values, to, [&](double value) { return encode_minifloat(type, value, true); });
  if (type.kind == Type::Kind::integer) {
    if (type.block_bytes == 1) return store<int8_t>(values, to, truncated);
    if (type.block_bytes == 2) return store<int16_t>(values, to, truncated);
    return type.block_bytes == 4 ? store<int32_t>(values, to, truncated) : store<int64_t>(values, to, truncated);
  }
  const std::vector<float> narrow(values.begin(), values.end());
  type.quantise(narrow.data(), to, std::ssize(narrow));
}

int64_t byte_offset(const Tensor& tensor, const Dims& at) {
  const Dims& strides = tensor.strides;
  return at[0] / tensor.type->block * strides[0] + at[1] * strides[1] + at[2] * strides[2] + at[3] * strides[3];
}

void for_each_run(const Tensor& tensor, const std::function<void(int64_t, int64_t)>& visit) {
  if (tensor.size() == 0) return;
  if (tensor.is_packed()) return visit(0, tensor.byte_span());
  const Type& type = *tensor.type;
  const int64_t elements = tensor.strides[0] == type.block_bytes ? tensor.shape[0] : type.block;
  for (int64_t first = 0; first < tensor.size(); first += elements) {
    visit(byte_offset(tensor, position(tensor.shape, first)), elements / type.block * type.block_bytes);
  }
}

std::vector<std::byte> with_gaps_poisoned(const Tensor& tensor, std::byte fill) {
  if (tensor.type->kind == Type::Kind::integer) return {tensor.data, tensor.data + tensor.byte_span()};
  std::vector<std::byte> bytes(tensor.byte_span(), fill);
  for_each_run(tensor, [&](int64_t offset, int64_t size) { std::memcpy(&bytes[offset], tensor.data + offset, size); });
  return bytes;
}

std::vector<std::byte> encode(const Tensor& layout, std::span<const double> values) {
  std::vector<std::byte> packed(Tensor::packed(*layout.type, layout.shape, nullptr).byte_span());
  encode_packed(*layout.type, values, packed.data());
  if (layout.is_packed()) return packed;
  std::vector<std::byte> bytes(layout.byte_span());
  const std::byte* next = packed.data();
  for_each_run(layout, [&](int64_t offset, int64_t size) {
    std::memcpy(&bytes[offset], next, size);
    next += size;
  });
  return bytes;
}

}  // namespace opdiff
