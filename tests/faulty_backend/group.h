// Nodes that run as one kernel. Their intermediate results live in private memory, as if in registers, so the
// graph's memory for them stays unwritten.
#pragma once

#include <ggml.h>

#include <cstddef>
#include <deque>
#include <span>
#include <vector>

#include "faulty_backend/node.h"

namespace opdiff::faulty {

struct Fusion;

class Group {
 public:
  Group(std::span<ggml_tensor* const> tensors, const Fusion& fusion, CpuDelegate& cpu);

  Node& operator[](std::size_t place) { return nodes_.at(place); }
  ggml_tensor& out() { return nodes_.back().out(); }

  // For a node with two sources, the one that is not the result of the node before it.
  ggml_tensor& other_operand(std::size_t place);

  // Computes the nodes that have not run yet. Faults of single ops do not apply: this is another kernel.
  bool compute();

 private:
  std::span<ggml_tensor* const> tensors_;
  std::deque<Node> nodes_;
  std::vector<std::vector<std::byte>> registers_;
};

}  // namespace opdiff::faulty
