#include "tensor/arrange.h"

#include <algorithm>
#include <cstring>
#include <stdexcept>
#include <utility>

namespace opdiff {
namespace {

template <size_t width>
void copy_line(const std::byte* from, int64_t stride, int64_t count, std::byte* to) {
  if (stride == 1) return static_cast<void>(std::memcpy(to, from, count * width));
  for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * width, from + i * stride * int64_t{width}, width);
}

std::length_error misfit(const Shape& a, const Shape& b) {
  return std::length_error("the shapes " + describe(a) + " and " + describe(b) + " do not fit together");
}

}  // namespace

Shape strides_of(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (size_t d = shape.size(); d-- > 1;) strides[d - 1] = strides[d] * shape[d];
  return strides;
}

Value strided_copy(const Value& x, Shape shape, const Shape& strides, int64_t first) {
  if (count_of(shape) == 0) return Value::uninitialised(*x.type, std::move(shape));
  // Dimensions that follow each other in memory become one.
  Shape extents{1};
  Shape steps{0};
  int64_t lowest = first;
  int64_t highest = first;
  for (size_t d = 0; d < shape.size(); ++d) {
    if (shape[d] == 1) continue;
    (strides[d] < 0 ? lowest : highest) += (shape[d] - 1) * strides[d];
    if (extents.back() != 1 && steps.back() != shape[d] * strides[d]) {
      extents.push_back(1);
      steps.push_back(0);
    }
    extents.back() *= shape[d];
    steps.back() = strides[d];
  }
  if (lowest < 0 || highest >= x.size()) throw misfit(x.shape, shape);
  if (extents == Shape{x.size()} && (steps[0] == 1 || x.size() == 1)) return x.reshaped(std::move(shape));

  Value result = Value::uninitialised(*x.type, std::move(shape));
  const int64_t width = x.type->block_bytes;
  const auto copy = width == 1 ? copy_line<1> : width == 2 ? copy_line<2> : width == 4 ? copy_line<4> : copy_line<8>;
  Shape at(extents.size());
  for (int64_t done = 0, total = result.size(); done < total; done += extents.back()) {
    copy(x.data + first * width, steps.back(), extents.back(), result.mutable_data() + done * width);
    for (size_t d = extents.size() - 1; d-- > 0;) {
      first += steps[d];
      if (++at[d] < extents[d]) break;
      first -= steps[d] * std::exchange(at[d], 0);
    }
  }
  return result;
}

Value transposed(const Value& x, const Shape& order) {
  const Shape own = strides_of(x.shape);
  Shape shape;
  Shape strides;
  for (const int64_t d : order) {
    if (order.size() != x.shape.size() || d < 0 || d >= x.rank() || std::ranges::count(order, d) != 1)
      throw std::length_error(describe(order) + " is no order of the dimensions of " + describe(x));
    shape.push_back(x.shape[d]);
    strides.push_back(own[d]);
  }
  return strided_copy(x, std::move(shape), strides);
}

Value sliced(const Value& x, int axis, int64_t first, int64_t count) {
  if (axis < 0 || axis >= x.rank() || first < 0 || count < 0 || count > x.shape[axis] - first)
    throw std::length_error("a slice lies outside " + describe(x));
  Shape shape = x.shape;
  shape[axis] = count;
  const Shape strides = strides_of(x.shape);
  return strided_copy(x, std::move(shape), strides, first * strides[axis]);
}

Value concatenated(std::span<const Value> parts, int axis) {
  if (parts.empty() || axis < 0 || axis >= parts[0].rank()) throw std::length_error("there is nothing to join along");
  Shape shape = parts[0].shape;
  int64_t length = 0;
  for (const Value& part : parts) {
    if (part.rank() == parts[0].rank()) length += shape[axis] = part.shape[axis];
    if (part.type != parts[0].type || part.shape != shape)
      throw std::length_error(describe(parts[0]) + " and " + describe(part) + " cannot be joined");
  }
  shape[axis] = length;
  Value result = Value::uninitialised(*parts[0].type, shape);
  const int64_t outer = result.size() == 0 ? 0 : count_of(std::span(shape).first(axis));
  std::byte* to = result.mutable_data();
  for (int64_t i = 0; i < outer; ++i) {
    for (const Value& part : parts) {
      const size_t run = part.bytes().size() / outer;
      to = std::copy_n(part.data + i * run, run, to);
    }
  }
  return result;
}

Value item_along(const Value& x, int axis, int64_t index) {
  Value item = sliced(x, axis, index, 1);
  item.shape.erase(item.shape.begin() + axis);
  return item;
}

Value stacked(std::span<const Value> parts, int axis) {
  std::vector<Value> widened(parts.begin(), parts.end());
  for (Value& part : widened) {
    if (!part.is_tensor() || axis < 0 || axis > part.rank())
      throw std::length_error(describe(part) + " cannot be stacked along axis " + std::to_string(axis));
    part.shape.insert(part.shape.begin() + axis, 1);
  }
  return concatenated(widened, axis);
}

Shape broadcast_shape(const Shape& a, const Shape& b) {
  if (a.size() < b.size()) return broadcast_shape(b, a);
  Shape shape = a;
  for (size_t d = 0; d < b.size(); ++d) {
    int64_t& extent = shape[a.size() - b.size() + d];
    if (extent == 1) extent = b[d];
    if (b[d] != 1 && b[d] != extent) throw misfit(a, b);
  }
  return shape;
}

Shape broadcast_strides(const Shape& from, const Shape& to) {
  if (broadcast_shape(from, to) != to) throw misfit(from, to);
  Shape strides = strides_of(from);
  for (size_t d = 0; d < from.size(); ++d) strides[d] *= from[d] != 1;
  strides.insert(strides.begin(), to.size() - from.size(), 0);
  return strides;
}

Value broadcast(const Value& x, const Shape& shape) {
  return strided_copy(x, shape, broadcast_strides(x.shape, shape));
}

}  // namespace opdiff
