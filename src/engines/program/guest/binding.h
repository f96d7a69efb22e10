// The capture library links no ggml. It defines the functions that it calls, and they call the program's.
#pragma once

#include <opdiff/hook.h>

#include <string>

namespace opdiff {

// Binds the library to the ggml that `sibling` is part of, if it is the first. Returns why that ggml cannot be
// watched, or nothing.
std::string bind_ggml(opdiff_finder find, opdiff_function sibling);

}  // namespace opdiff
