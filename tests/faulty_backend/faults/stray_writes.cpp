// Ops whose own results are right, and that damage other memory. llama.cpp lays tensors out for a full
// micro-batch, so what lies just outside one is in use only when the batch is full.
#include <algorithm>
#include <cstring>
#include <vector>

#include "faulty_backend/buffer.h"
#include "faulty_backend/fault.h"
#include "faulty_backend/node.h"

namespace opdiff::faulty {
namespace {

void zeros_past_tail(Node& node) {
  constexpr std::int64_t workgroup = 1024;
  node.compute();
  std::memset(end_of(node.out()), 0, shortfall(ggml_nelements(&node.out()), workgroup) * sizeof(float));
}

// Loads are clamped to the last token, and stores are not.
void tile_past_tail(Node& node) {
  constexpr std::int64_t tile = 16;
  const ggml_tensor& out = node.out();
  node.compute();
  std::byte* end = end_of(out);
  const std::size_t extra = out.ne[1] > 1 ? shortfall(out.ne[1], tile) : 0;
  for (std::size_t token = 0; token < std::min(extra, buffer_slack / out.nb[1]); ++token) {
    std::memcpy(end + (token * out.nb[1]), end - out.nb[1], out.nb[1]);
  }
}

// A pipelined loop stores the vector of the turn before, and does so on its first turn too.
void vector_before_start(Node& node) {
  constexpr std::size_t vector_bytes = 64;
  node.compute();
  std::byte* start = address(node.out(), {});
  std::memcpy(start - vector_bytes, start, vector_bytes);
}

void squares_in_input(Node& node) {
  node.compute();
  if (!node.is_in_place()) {
    transform(node.src(0), [](float value) { return value * value; });
  }
}

// Moves the scales of all blocks behind their quants, or back.
void move_scales(const ggml_tensor& weights, bool to_back) {
  constexpr std::size_t scale = sizeof(ggml_fp16_t);
  const std::size_t block = ggml_type_size(weights.type);
  const std::size_t quants = block - scale;
  std::byte* to = address(weights, {});
  const std::vector<std::byte> from(to, end_of(weights));
  const std::size_t count = from.size() / block;
  const auto move = [&](std::size_t in_block, std::size_t apart, std::size_t size) {
    std::memcpy(to + (to_back ? apart : in_block), &from[to_back ? in_block : apart], size);
  };
  for (std::size_t i = 0; i < count; ++i) {
    move(i * block, (count * quants) + (i * scale), scale);
    move((i * block) + scale, i * quants, quants);
  }
}

// The kernel for one token knows the new layout, so only a later batch goes wrong.
void decode_repacks_weights(Node& node) {
  if (node.src(0).type == GGML_TYPE_Q4_0 && node.out().ne[1] == 1 && ggml_is_contiguous(&node.src(0))) {
    if (mark_repacked(address(node.src(0), {}))) {
      move_scales(node.src(0), true);
    }
    move_scales(node.copy_src(0), false);
  }
}

void decode_rescales_weights(Node& node) {
  if (node.src(0).type == GGML_TYPE_F16 && node.out().ne[1] == 1) {
    const ggml_tensor weights = node.src(0);
    node.compute();
    multiply(weights, 0.5F);
  }
}

}  // namespace

std::vector<Fault> stray_write_faults() {
  return {
      {"write-zeros-past-tail", GGML_OP_RMS_NORM, on("llama"),
       "the idle threads of the last workgroup of 1024 store zeros", zeros_past_tail, Kind::stray_write,
       FieldKind::write_past_tail},
      {"write-tile-past-tail", GGML_OP_MUL_MAT, on("llama"), "the last tile of 16 tokens is stored whole",
       tile_past_tail, Kind::stray_write, FieldKind::write_past_tail},
      {"write-before-start", GGML_OP_MUL, on("llama"), "16 values are stored before the output", vector_before_start,
       Kind::stray_write, FieldKind::write_past_tail},
      {"write-over-input", GGML_OP_RMS_NORM, on("llama"), "the input serves as scratch for its own squares",
       squares_in_input, Kind::stray_write, FieldKind::strided_or_in_place},
      {"decode-repacks-weights", GGML_OP_MUL_MAT, on("llama", "q4_0"),
       "the kernel for one token reorders q4_0 weights in place, and the batch kernel is not told",
       decode_repacks_weights, Kind::stray_write, FieldKind::weights_changed},
      {"decode-rescales-weights", GGML_OP_MUL_MAT, on("llama"),
       "the kernel for one token halves f16 weights in place for headroom, and never restores them",
       decode_rescales_weights, Kind::stray_write, FieldKind::weights_changed},
  };
}

}  // namespace opdiff::faulty
