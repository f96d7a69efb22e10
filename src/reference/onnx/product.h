#pragma once

#include "reference/onnx/steps.h"

namespace opdiff::onnx {

// What ONNX's products and convolutions of reals may use. CUDA takes tf32 for float32 unless told not to.
std::vector<Arithmetic> product_arithmetic();

// NumPy's matmul, with a result of the type of `a`. If `is_b_transposed`, b's last two dimensions trade places.
Result product_of(const Value& a, const Value& b, Arithmetic arithmetic, bool is_b_transposed = false);

// Conv or ConvTranspose by the attributes of `args`, without the bias.
Result convolution_of(const Args& args, const Value& x, const Value& filters);

// How often a sum of this many terms rounds a bias that it starts from, in the measure of its own budget.
double bias_roundings(int64_t terms);

}  // namespace opdiff::onnx
