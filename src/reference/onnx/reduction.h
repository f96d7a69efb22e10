// How ops that work along axes see their input.
#pragma once

#include "reference/onnx/steps.h"

namespace opdiff::onnx {

struct Reduced {
  Value rows;   // [results, what goes into each]
  Shape shape;  // Of the result.
};
Reduced reduced(const Value& x, const Shape& axes, bool keeps_dimensions);
// By the attributes that the Reduce ops share.
Reduced reduced_input(const Args& args);

// The input transposed by `order`, so that the dimensions from `axis` on form a row.
struct SoftmaxInput {
  Value x;
  int axis;
  Shape order;
};
SoftmaxInput softmax_input(const Args& args);

Estimate root_of(Estimate x);

}  // namespace opdiff::onnx
