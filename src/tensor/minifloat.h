// ONNX's real types of 8 bits and fewer.
#pragma once

#include "tensor/type.h"

namespace opdiff {

inline bool is_minifloat(const Type& type) { return type.kind == Type::Kind::real && type.block_bytes == 1; }

float decode_minifloat(const Type& type, std::byte code);

// The nearest value, ties to even. Beyond the range that is the largest if `saturates`, and otherwise Inf or NaN.
std::byte encode_minifloat(const Type& type, double value, bool saturates);

}  // namespace opdiff
