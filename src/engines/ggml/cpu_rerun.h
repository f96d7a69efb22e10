#pragma once

#include <ggml-backend.h>

#include <array>

namespace opdiff {

// Runs a node on `cpu`, with its sources' bytes at `inputs` and its result at `output`, both in host memory and with
// the node's own strides. Returns false if the backend does not support it.
bool rerun_on_cpu(ggml_backend_t cpu, const ggml_tensor& node, const std::array<void*, GGML_MAX_SRC>& inputs,
                  void* output);

}  // namespace opdiff
