#pragma once

#include "graph/op.h"

namespace opdiff {

// A node of a ggml graph.
struct Node {
  enum class Role { leaf, view, op };

  Role role = Role::leaf;
  Part part;
  std::string view_op;
  int op = -1;               // Its place among the ops.
  std::vector<int> sources;  // Places among the nodes. -1 is an absent one.
  int root = -1;             // The node that owns its storage, if another does.
};

// The graph that these ops came from, in its order. Each later read is a view, so that a backend's count of a result's
// uses is what it was in the whole graph.
std::vector<Node> wire(std::span<const Op> ops);

}  // namespace opdiff
