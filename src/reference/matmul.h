#pragma once

#include "reference/arithmetic.h"
#include "reference/work.h"

namespace opdiff {

// weights [K, M, A, B] and activations [K, N, C, D] give [M, N, C, D]. C / A neighbouring planes share one plane of
// weights, and likewise D / B.
Work matmul(const Tensor& weights, const Tensor& activations, Arithmetic arithmetic);

// experts [K, M, E], activations [K, U or 1, T] and choices [U, T] of experts give [M, U, T].
Work matmul_by_expert(const Tensor& experts, const Tensor& activations, const Tensor& choices, Arithmetic arithmetic);

}  // namespace opdiff
