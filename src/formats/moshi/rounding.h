// A capture's real parameters have 6 digits. That is up to 80 times float32's roundoff, enough to fail a right op.
#pragma once

#include "graph/op.h"

namespace opdiff::moshi {

// Moves a rounded parameter to the value that explains the output best, among those that print the same.
// Returns false if the lost digits matter and cannot be recovered. All of the op's tensors must have data.
bool recover_parameters(Op& op);

}  // namespace opdiff::moshi
