// MUL_MAT in float32, for kernels that order its sums in their own way.
#pragma once

#include <ggml.h>

#include <functional>
#include <span>

#include "faulty_backend/elements.h"

namespace opdiff::faulty {

using Row = std::span<const float>;

float dot(Row a, Row b, float start = 0.0F);

// Sets each element of `out` to sum(its index, its row of weights, its row of activations). All the activations are
// read before anything is written.
void multiply_rows(const ggml_tensor& weights, const ggml_tensor& activations, const ggml_tensor& out,
                   const std::function<float(Index, Row, Row)>& sum);

}  // namespace opdiff::faulty
