// Distances between two results, neither of which is known to be right.
#pragma once

#include <span>

#include "tensor/tensor.h"

namespace opdiff {

struct Distance {
  double nmse = 0;  // Infinite if only one side has a NaN or an infinity somewhere.
  double cosine = 1;
};

// The tensors have the same shape.
Distance distance(const Tensor& tensor, const Tensor& baseline);

// KL(softmax(baseline) || softmax(logits)), in nats.
double kl_divergence(std::span<const double> logits, std::span<const double> baseline);

}  // namespace opdiff
