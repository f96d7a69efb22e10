#pragma once

#include "graph/onnx/model.h"
#include "graph/op.h"

namespace opdiff::onnx {

// One execution of one node.
struct Call {
  Node node;
  std::vector<Value> inputs;      // One for each of the node's names. Nothing where it is left out.
  std::vector<Value> outputs;     // Likewise. Empty until it has run.
  std::string scope;              // The bodies and functions around it: "loop_3/body". Empty in the main graph.
  int top_node = 0;               // The node of the main graph that it is, or lies in.
  std::vector<bool> is_constant;  // Which inputs are initialisers. May be empty.
};

// A call travels as one Op, whose `call` has all of it. The Op's tensors are views of the first inputs and output.
Op op_of(Call call, std::string backend);

// "f32[1,3,8,8], f32[4,3,3,3] -> f32[1,4,6,6]"
std::string signature(const Call& call);

// "kernel_shape=[3,3] mode=edge"
std::string describe(const Attributes& attributes);

// Whether two runs on the same inputs may honestly differ.
bool draws_random_numbers(const Call& call);

}  // namespace opdiff::onnx
