#include "tensor/value.h"

#include <algorithm>
#include <cstring>
#include <stdexcept>

#include "tensor/bytes.h"

namespace opdiff {
namespace {

// The low bits that the type has, extended by its sign.
int64_t wrapped(const Type& type, int64_t value) {
  const int spare = 64 - type.bits();
  const uint64_t high = static_cast<uint64_t>(value) << spare;
  return type.is_signed_integer() ? static_cast<int64_t>(high) >> spare : static_cast<int64_t>(high >> spare);
}

}  // namespace

int64_t count_of(std::span<const int64_t> shape) {
  int64_t count = 1;
  int64_t reach = 1;  // An extent of 0 must not hide an overflow of the others.
  for (const int64_t extent : shape) {
    if (extent < 0) throw std::length_error("the shape " + describe(shape) + " has a negative extent");
    if (__builtin_mul_overflow(reach, std::max<int64_t>(extent, 1), &reach) || reach > most_elements)
      throw std::length_error("the shape " + describe(shape) + " has more than 2^36 elements");
    count *= extent;
  }
  if (shape.size() > most_dimensions) throw std::length_error("a shape has more than 32 dimensions");
  return count;
}

Value Value::uninitialised(const Type& type, Shape shape) {
  const std::shared_ptr<std::byte[]> bytes(new std::byte[count_of(shape) * type.block_bytes]);
  return {&type, std::move(shape), bytes.get(), bytes};
}

Value Value::copy_of(const Type& type, Shape shape, const void* bytes) {
  Value value = uninitialised(type, std::move(shape));
  std::copy_n(static_cast<const std::byte*>(bytes), value.bytes().size(), value.mutable_data());
  return value;
}

Value Value::of(const Type& type, Shape shape, std::span<const double> values) {
  Value value = uninitialised(type, std::move(shape));
  if (value.size() != std::ssize(values)) throw std::length_error("values do not fill " + describe(value));
  encode_packed(type, values, value.mutable_data());
  return value;
}

Value Value::of_integers(const Type& type, Shape shape, std::span<const int64_t> values) {
  Value value = uninitialised(type, std::move(shape));
  if (value.size() != std::ssize(values)) throw std::length_error("values do not fill " + describe(value));
  for (std::byte* to = value.mutable_data(); const int64_t wide : values) {
    const int64_t narrow = &type == &types::boolean ? wide != 0 : wrapped(type, wide);
    to = std::copy_n(reinterpret_cast<const std::byte*>(&narrow), type.block_bytes, to);
  }
  return value;
}

Value Value::sequence(const Type& type, std::vector<Value> items) {
  return {.type = &type, .items = std::move(items), .is_sequence = true};
}

std::span<const std::byte> Value::bytes() const {
  return {data, static_cast<size_t>(is_tensor() ? size() * type->block_bytes : 0)};
}

Tensor Value::view() const {
  if (!is_tensor()) return {};
  Dims dims{1, 1, 1, 1};
  for (int d = 0; d < rank(); ++d) dims[std::min(d, 3)] *= shape[rank() - 1 - d];
  return Tensor::packed(*type, dims, data);
}

Value Value::reshaped(Shape new_shape) const {
  if (count_of(new_shape) != size()) throw std::length_error(describe(*this) + " cannot become " + describe(new_shape));
  return {type, std::move(new_shape), data, owner};
}

Value Value::owning() const {
  Value value = is_tensor() && !owner && data != nullptr ? copy_of(*type, shape, data) : *this;
  value.is_optional = is_optional;
  for (Value& item : value.items) item = item.owning();
  return value;
}

std::vector<double> Value::values() const { return size() == 0 ? std::vector<double>() : view().values(); }

std::vector<int64_t> Value::integers() const {
  std::vector<int64_t> numbers(size());
  if (numbers.empty()) return numbers;
  if (type->kind == Type::Kind::integer && type->block_bytes == 8) {
    std::memcpy(numbers.data(), data, bytes().size());
  } else {
    std::ranges::transform(values(), numbers.begin(), [](double x) { return truncated(x); });
  }
  return numbers;
}

bool is_same(const Value& a, const Value& b) {
  const auto is_same_item = [](const Value& x, const Value& y) { return is_same(x, y); };
  return a.type == b.type && a.is_sequence == b.is_sequence && a.shape == b.shape &&
         (a.data == b.data || a.size() == 0 || std::memcmp(a.data, b.data, a.bytes().size()) == 0) &&
         std::ranges::equal(a.items, b.items, is_same_item);
}

std::string describe(std::span<const int64_t> shape) {
  std::string text;
  for (const int64_t extent : shape) text += (text.empty() ? "" : ",") + std::to_string(extent);
  return "[" + text + "]";
}

std::string describe(const Value& value) {
  if (!value) return "nothing";
  const std::string type(value.type->name);
  return value.is_sequence ? "sequence of " + std::to_string(value.items.size()) + " " + type
                           : type + describe(value.shape);
}

int64_t packed_size(const Type& type, int64_t count) { return (count * type.bits() + 7) / 8; }

std::vector<std::byte> pack(const Value& value) {
  const std::span<const std::byte> bytes = value.bytes();
  const int bits = value.type->bits();
  if (bits >= 8) return {bytes.begin(), bytes.end()};
  std::vector<std::byte> packed(packed_size(*value.type, value.size()));
  for (size_t i = 0; i < bytes.size(); ++i) {
    packed[i * bits / 8] |= (bytes[i] & std::byte((1 << bits) - 1)) << (i * bits % 8);
  }
  return packed;
}

Value unpack(const Type& type, Shape shape, const std::byte* packed) {
  const int bits = type.bits();
  if (bits >= 8) return Value::copy_of(type, std::move(shape), packed);
  Value value = Value::uninitialised(type, std::move(shape));
  for (int64_t i = 0, count = value.size(); i < count; ++i) {
    value.mutable_data()[i] = std::byte(wrapped(type, static_cast<int64_t>(packed[i * bits / 8] >> (i * bits % 8))));
  }
  return value;
}

}  // namespace opdiff
