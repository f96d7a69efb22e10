#pragma once

#include <string>

namespace opdiff {

// Has the program's ggml build a few tensors, and looks for each field where opdiff's headers put it. Returns what is
// out of place, or nothing. The name is the last field that opdiff reads, so GGML_MAX_NAME may have any value.
std::string layout_fault();

}  // namespace opdiff
