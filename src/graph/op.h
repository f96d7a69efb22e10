#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <string>

#include "tensor/tensor.h"

namespace opdiff {

// Where a tensor lay on its device. Tensors that overlap in one buffer alias each other.
struct Home {
  int64_t buffer = 0;   // An opaque number. 0 means unknown, and then the tensor aliases nothing.
  int64_t address = 0;  // In bytes from the start of the buffer.
  int64_t storage = 0;  // Within a graph, the same for a tensor and its views, and different for a reuse of its memory.
  bool is_leaf = false;  // Its storage comes from outside the graph: a weight, an input, or state such as a KV cache.
};

// One execution of one op: what it read and what it wrote. The tensors are views, valid while the op is current.
struct Op {
  std::string op;       // "MUL_MAT", "UNARY"
  std::string variant;  // "SILU" for that UNARY; empty for most ops.
  std::string name;     // Comes from the model, so it may hold anything.
  std::string backend;  // The one that really ran it.
  int step = 0;         // In a model's run, 0 is the prompt.
  std::array<int32_t, 16> params{};
  std::array<Tensor, 10> inputs;  // As they were before the op ran, even if it ran in place.
  Tensor output;
  Tensor output_before;  // What the output's memory held before the op ran. May be absent.

  std::array<Home, 10> input_homes;
  Home output_home;
  std::string group;   // The scopes that the program built the op in, if known: "decoder/layer 3".
  std::string source;  // The line that built it, if known.

  float real_param(int index) const { return std::bit_cast<float>(params[index]); }
};

// "MUL_MAT", "UNARY SILU"
std::string full_op_name(std::string_view op, std::string_view variant);
inline std::string full_op_name(const Op& op) { return full_op_name(op.op, op.variant); }

// "q4_K[1536,576], f32[1536,40] -> f32[576,40]"
std::string signature(const Op& op);

// Equal for the ops that a backend gives to the same kernel, such as one op in every layer.
std::string pattern(const Op& op);

}  // namespace opdiff
