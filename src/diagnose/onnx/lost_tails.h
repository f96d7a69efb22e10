// An approximated function may give 0 or 1 where the exact value is only near it. That is within its budget, and
// harmless until a later node, itself right, makes NaN or Inf of it.
#pragma once

#include "diagnose/onnx/backend.h"
#include "diagnose/results.h"

namespace opdiff::onnx {

int64_t count_non_finite(const Value& value);

// Whether the call has met a pole or left its domain, on finite inputs.
bool meets_a_pole(const Call& call);

// The finding about an approximation shortly before that call, if rounding it rightly would keep the call finite.
std::optional<Finding> find_lost_tail(const Piece& whole, const Call& at_pole, Backend& backend);

}  // namespace opdiff::onnx
