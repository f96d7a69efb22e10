#pragma once

#include "reference/onnx/steps.h"

namespace opdiff::onnx {

// The nearest number in an integer type's range.
double saturated(double value, const Type& type);

}  // namespace opdiff::onnx
