#pragma once

#include <ggml-cpp.h>

#include "engines/replay/device_memory.h"
#include "graph/wiring.h"

namespace opdiff {

// Recorded ops as a ggml graph.
class BuiltGraph {
 public:
  explicit BuiltGraph(std::span<const Op> ops);

  // Why the backend cannot run this op, or nothing.
  std::string refusal(int op, ggml_backend_t backend) const;
  // Points every tensor at its home.
  void locate(DeviceMemory& memory);
  // Throws if the backend reports a failure.
  void compute(ggml_backend_t backend);
  // The ops' places, in the order that the backend's optimiser gives them. The graph cannot be computed afterwards.
  std::vector<int> optimised_order(ggml_backend_t backend, ggml_backend_t cpu);

  const ggml_tensor& node(int op) const { return tensors_[op_nodes_[op]]; }

 private:
  void set_root(size_t index);
  ggml_cgraph* build();

  std::vector<Node> nodes_;
  std::vector<ggml_tensor> tensors_;
  std::vector<int> op_nodes_;
  ggml_context_ptr context_;
};

}  // namespace opdiff
