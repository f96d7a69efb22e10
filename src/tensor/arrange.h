// Copies that rearrange the elements of values. They throw std::length_error if the shapes do not fit.
#pragma once

#include "tensor/value.h"

namespace opdiff {

// In elements, for a packed tensor.
Shape strides_of(const Shape& shape);

// The element at index i of the result is x's element number first + dot(i, strides).
Value strided_copy(const Value& x, Shape shape, const Shape& strides, int64_t first = 0);

// Dimension d of the result is dimension order[d] of x.
Value transposed(const Value& x, const Shape& order);

Value sliced(const Value& x, int axis, int64_t first, int64_t count);
Value concatenated(std::span<const Value> parts, int axis);

// One index of `axis`, without that dimension, and the reverse.
Value item_along(const Value& x, int axis, int64_t index);
Value stacked(std::span<const Value> parts, int axis);

// NumPy's broadcasting.
Shape broadcast_shape(const Shape& a, const Shape& b);
Shape broadcast_strides(const Shape& from, const Shape& to);
Value broadcast(const Value& x, const Shape& shape);

}  // namespace opdiff
