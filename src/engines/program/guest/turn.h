#pragma once

#include <functional>

#include "engines/ggml/capture.h"

namespace opdiff {

// Runs a graph under the capture, or as the program would if that is null.
using Compute = std::function<ggml_status(Capture* capture)>;

// Waits for this thread's turn with opdiff, and then computes. `backend` is the graph's main one, or null for the CPU
// without a backend. A graph that ggml or a backend computes as part of another is not watched again.
ggml_status compute_in_turn(Nodes nodes, ggml_backend_t backend, const Compute& compute);

// Calls the program's own code from inside a graph. Any graph that it computes is watched as part of the same step.
bool call_program(const std::function<bool()>& callback);

// Tells opdiff that some of the program's graphs cannot be watched.
void refuse(const std::string& reason);

Uploads& uploads();

}  // namespace opdiff
