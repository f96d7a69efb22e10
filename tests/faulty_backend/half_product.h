#pragma once

#include <ggml.h>

namespace opdiff::faulty {

float round_to_half(float value);

// MUL_MAT as a float16 GPU kernel does it: both inputs, and the running sum after every term, round to float16.
void multiply_in_float16(const ggml_tensor& weights, const ggml_tensor& activations, const ggml_tensor& out);

}  // namespace opdiff::faulty
