// Faults of addressing: in-place ops, layouts and sizes that few runs have, and a pointer into the wrong memory.
#include <algorithm>
#include <cmath>
#include <vector>

#include "faulty_backend/buffer.h"
#include "faulty_backend/fault.h"
#include "faulty_backend/float_product.h"
#include "faulty_backend/node.h"

namespace opdiff::faulty {
namespace {

constexpr std::size_t two_gibibytes = std::size_t{1} << 31U;

// One pass stores the exponentials and sums them. The next divides, and takes each exponential from the input again.
void softmax_in_place(Node& node) {
  if (!node.is_in_place()) {
    return;
  }
  node.compute();
  for_each_row(node.out(), [&](Index row) {
    std::vector<float> values = read_row(node.out(), row);
    const float inverse_sum = std::ranges::max(values);  // The largest exponential is 1.
    for (float& value : values) {
      value = std::exp(value / inverse_sum) * inverse_sum;
    }
    write_row(node.out(), row, values);
  });
}

// The second operand is broadcast into the output, and the first is then added to it.
void add_in_place(Node& node) {
  if (const ggml_tensor& out = node.out(); node.is_in_place()) {
    const ggml_tensor& addend = node.copy_src(1);
    for_each_index(out, [&](Index at) {
      set(out, at,
          get(addend, {at[0] % addend.ne[0], at[1] % addend.ne[1], at[2] % addend.ne[2], at[3] % addend.ne[3]}));
    });
  }
}

// The number of tiles is (last token's index + 63) / 64, which is one short just past an edge.
void tile_edge(Node& node) {
  if (const std::int64_t tokens = node.out().ne[1]; tokens > 1 && tokens % 64 == 1) {
    node.compute();
    fill_from(node.out(), 1, tokens - 1, 0.0F);
  }
}

void glu_row_stride(Node& node) {
  if (node.has_src(1)) {
    assume_contiguous(node.src(0));
    assume_contiguous(node.src(1));
  }
}

// Recomputes the outputs whose rows of weights start at 2 GiB or beyond.
void redo_far_rows(Node& node, std::vector<float> (*read)(const ggml_tensor& weights, std::size_t offset)) {
  const ggml_tensor& weights = node.src(0);
  if (!ggml_is_matrix(&weights) || ggml_nbytes(&weights) <= two_gibibytes) {
    return;
  }
  node.compute();
  for_each_row(node.out(), [&](Index index) {
    const std::vector<float> activations = read_row(node.src(1), index);
    for (index[0] = (two_gibibytes + weights.nb[1] - 1) / weights.nb[1]; index[0] < weights.ne[1]; ++index[0]) {
      set(node.out(), index, dot(read(weights, index[0] * weights.nb[1]), activations));
    }
  });
}

void offset_wraps(Node& node) {
  redo_far_rows(node, [](const ggml_tensor& weights, std::size_t offset) {
    ggml_tensor row = weights;
    row.data = address(weights, {}) + (offset % two_gibibytes);
    return read_row(row, {});
  });
}

void offset_beyond_binding(Node& node) {
  redo_far_rows(node, [](const ggml_tensor& weights, std::size_t) { return std::vector<float>(weights.ne[0]); });
}

void read_indices_on_host(Node& node) {
  [[maybe_unused]] const char first = *static_cast<volatile char*>(device_address(node.src(1).data));
}

}  // namespace

std::vector<Fault> layout_faults() {
  const Trigger sweep = on("llama", "f16", {"--sweep"});
  const Trigger oversized = on("llama-oversized", "f32", {"--tokens", "4", "-n", "0"});
  return {
      {"softmax-in-place", GGML_OP_SOFT_MAX, on("moe"), "in place, the exponential is taken twice", softmax_in_place,
       Kind::wrong_value, FieldKind::strided_or_in_place},
      {"add-in-place", GGML_OP_ADD, on("llama"), "in place, the second operand replaces the first before the sum",
       add_in_place, Kind::wrong_value, FieldKind::strided_or_in_place},
      {"glu-row-stride", GGML_OP_GLU, sweep, "operands with gaps between their rows are read as if contiguous",
       glu_row_stride, Kind::wrong_value, FieldKind::strided_or_in_place},
      {"matmul-tile-edge", GGML_OP_MUL_MAT, sweep, "a last tile that holds one token of 64 gets zeros", tile_edge},
      {"offset-wraps", GGML_OP_MUL_MAT, oversized, "offsets into the weights keep only 31 bits", offset_wraps,
       Kind::wrong_value, FieldKind::large_offset},
      {"offset-beyond-binding", GGML_OP_MUL_MAT, oversized,
       "only 2 GiB of the weights are bound, and the rest read as zeros", offset_beyond_binding, Kind::wrong_value,
       FieldKind::large_offset},
      {"segfault", GGML_OP_SET_ROWS, on("llama"), "the host reads the indices through their device address",
       read_indices_on_host, Kind::crash},
  };
}

}  // namespace opdiff::faulty
