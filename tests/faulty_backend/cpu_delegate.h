// Computes single nodes with ggml's CPU backend.
#pragma once

#include <ggml-cpp.h>

namespace opdiff::faulty {

class CpuDelegate {
 public:
  explicit CpuDelegate(ggml_backend_dev_t cpu);

  ggml_status compute(ggml_tensor& node);

  // The number of threads that the caller asked for. Faults imitate them; the work is done on one.
  int requested_threads = 1;

 private:
  ggml_backend_ptr backend_;
  ggml_context_ptr context_;
  ggml_cgraph* graph_;
};

}  // namespace opdiff::faulty
