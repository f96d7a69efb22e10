#pragma once

#include "diagnose/results.h"

namespace opdiff {

// A C++ program that shows the fault with ggml alone, from the finding's evidence. `also_right` is the CPU's value
// for the worst element, if it is known. Throws Error for a kind of fault that no such program can show.
std::string standalone_program(const Finding& fault, const std::string& device, std::optional<double> also_right);

}  // namespace opdiff
