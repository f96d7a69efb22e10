// Where a tensor's elements lie among its bytes, and how values become bytes.
#pragma once

#include <functional>

#include "tensor/tensor.h"

namespace opdiff {

// In bytes from the tensor's start. For a quantised type, that of the element's block.
int64_t byte_offset(const Tensor& tensor, const Dims& at);

// Calls `visit(offset, size)` for each stretch of bytes that holds elements, in the order of the elements.
void for_each_run(const Tensor& tensor, const std::function<void(int64_t offset, int64_t size)>& visit);

// The tensor's span, with `fill` wherever no element lies. Integers keep their gaps, since a poisoned index would turn
// a wrong value into a crash.
std::vector<std::byte> with_gaps_poisoned(const Tensor& tensor, std::byte fill);

// Drops the fraction. From 2^63 to 2^64 it gives the bits of the unsigned number.
int64_t truncated(double value);

// Writes `values` as packed elements of `type`.
void encode_packed(const Type& type, std::span<const double> values, std::byte* to);

// The span of a tensor of this layout that holds `values`, in flat order. A quantised type must have an encoder.
std::vector<std::byte> encode(const Tensor& layout, std::span<const double> values);

}  // namespace opdiff
