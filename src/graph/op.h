#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "tensor/tensor.h"

namespace opdiff {

// No backend's choice of kernel looks at more of an address than this.
constexpr int64_t kept_alignment = 256;

namespace onnx {
struct Call;
}

// Where a tensor lay on its device. Tensors that overlap in one buffer alias each other.
struct Home {
  int64_t buffer = 0;   // An opaque number. 0 means unknown, and then the tensor aliases nothing.
  int64_t address = 0;  // In bytes from the start of the buffer.
  int64_t storage = 0;  // Within a graph, the same for a tensor and its views, and different for a reuse of its memory.
  bool is_leaf = false;  // Its storage comes from outside the graph: a weight, an input, or state such as a KV cache.
  bool is_unlinked = false;  // It is a leaf or a view of one, so the graph has no path to it from an op that wrote it.
  int64_t node = 0;          // Within a graph, tells apart nodes that are the same elements. 0 means unknown.
  int phase = 0;             // The address of its storage, modulo kept_alignment.
};

// Some elements of a storage.
struct Part {
  Tensor layout;  // It has no data.
  Home home;
};

// A node that computes nothing. Backends look for these in the sequences that they fuse.
struct View {
  std::string op;  // "RESHAPE"
  Part result;
  Part source;
  int64_t built_at = 0;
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

  std::vector<View> views;        // The ones that follow it in the graph.
  std::vector<Part> later_reads;  // What ops that are not at hand read of its result.
  int64_t built_at = 0;           // Its place in the graph before a backend reordered that, from 1. 0 if unknown.

  std::shared_ptr<const onnx::Call> call;  // Set for an ONNX node, which the tensors above show only in part.

  float real_param(int index) const { return std::bit_cast<float>(params[index]); }
};

// Bytes that an op changed outside its result.
struct Stray {
  enum class Place { input, before, after, between };

  Place place = Place::input;
  int input = 0;         // For Place::input.
  int64_t bytes = 0;     // How many differ.
  int64_t distance = 0;  // Before or after the result: how far they reach.
};

// "MUL_MAT", "UNARY SILU"
std::string full_op_name(std::string_view op, std::string_view variant);
inline std::string full_op_name(const Op& op) { return full_op_name(op.op, op.variant); }

// "q4_K[1536,576], f32[1536,40] -> f32[576,40]"
std::string signature(const Op& op);

// The backend, the op and its inputs' types: ops that are likely to share a crash.
std::string kernel_of(const Op& op);
std::string kernel_of(std::string_view backend, std::string_view op_name,
                      std::span<const std::string_view> input_types);

// Equal for the ops that a backend gives to the same kernel, such as one op in every layer.
std::string pattern(const Op& op);

}  // namespace opdiff
