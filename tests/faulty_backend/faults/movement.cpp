// Ops that copy, convert or index.
#include <algorithm>
#include <cmath>

#include "faulty_backend/fault.h"
#include "faulty_backend/node.h"

namespace opdiff::faulty {
namespace {

// Rounding the input first leaves the CPU backend's own conversion nothing to round.
void truncate_to_float16(Node& node) {
  if (node.src(0).type == GGML_TYPE_F32 && node.out().type == GGML_TYPE_F16) {
    transform(node.copy_src(0), [](float value) { return truncate_mantissa(value, 10); });
  }
}

void truncate_q8_block(const ggml_tensor& values, const Index& first) {
  const std::int64_t end = first[0] + ggml_blck_size(GGML_TYPE_Q8_0);
  float largest = 0.0F;
  for (Index index = first; index[0] < end; ++index[0]) {
    largest = std::max(largest, std::abs(get(values, index)));
  }
  const float step = largest / 127.0F;
  for (Index index = first; index[0] < end; ++index[0]) {
    // The largest value sets the block's scale, which must stay right.
    if (const float value = get(values, index); std::abs(value) < largest) {
      set(values, index, std::trunc(value / step) * step);
    }
  }
}

void get_rows_off_by_one(Node& node) {
  transform(node.copy_src(1), [](float row) { return std::max(row - 1.0F, 0.0F); });
}

void get_rows_index_stride(Node& node) { assume_contiguous(node.src(1)); }

void set_rows_q8_truncation(Node& node) {
  if (node.out().type == GGML_TYPE_Q8_0) {
    const ggml_tensor& values = node.copy_src(0);
    for_each_row(values, [&](Index first) {
      for (; first[0] < values.ne[0]; first[0] += ggml_blck_size(GGML_TYPE_Q8_0)) {
        truncate_q8_block(values, first);
      }
    });
  }
}

void set_rows_last_row(Node& node) {
  if (node.src(0).ne[1] > 1) {
    --node.src(0).ne[1];
    --node.src(1).ne[0];
  }
}

void set_rows_stride(Node& node) { assume_contiguous(node.src(0)); }

void cpy_stale_tail(Node& node) {
  if (node.out().type == GGML_TYPE_F32) {
    node.compute_only_before(node.out().ne[0] - 4);
  }
}

void cont_stride(Node& node) { assume_contiguous(node.src(0)); }

void concat_transposed(Node& node) { assume_contiguous(node.src(1)); }

void repeat_first_slice(Node& node) {
  node.gather_src(0, 2, node.src(0).ne[2], [](std::int64_t) { return 0; });
}

}  // namespace

std::vector<Fault> movement_faults() {
  return {
      {"get-rows-off-by-one", GGML_OP_GET_ROWS, on("llama"), "the row before the requested one is read",
       get_rows_off_by_one},
      {"get-rows-index-stride", GGML_OP_GET_ROWS, on("moe"), "strided indices are read as if contiguous",
       get_rows_index_stride},
      {"set-rows-truncation", GGML_OP_SET_ROWS, on("llama"),
       "conversion to f16 truncates instead of rounding to nearest", truncate_to_float16},
      {"set-rows-q8-truncation", GGML_OP_SET_ROWS, on("llama", "f16", {"-ctk", "q8_0"}),
       "conversion to q8_0 truncates instead of rounding to nearest", set_rows_q8_truncation},
      {"set-rows-last-row", GGML_OP_SET_ROWS, on("llama"), "the last of several rows is not written",
       set_rows_last_row},
      {"set-rows-stride", GGML_OP_SET_ROWS, on("gpt2"), "strided rows are read as if contiguous", set_rows_stride},
      {"cpy-truncation", GGML_OP_CPY, on("bert"), "conversion to f16 truncates instead of rounding to nearest",
       truncate_to_float16},
      {"cpy-stale-tail", GGML_OP_CPY, on("mamba"), "the last 4 elements of an f32 row are not written", cpy_stale_tail},
      {"cont-stride", GGML_OP_CONT, without_flash_attention("llama"), "a permuted input is copied in storage order",
       cont_stride},
      {"concat-transposed", GGML_OP_CONCAT, on("mamba"), "a transposed second operand is read as if contiguous",
       concat_transposed},
      {"repeat-first-slice", GGML_OP_REPEAT, on("qwen3next"),
       "the first slice of the third dimension stands in for all", repeat_first_slice},
  };
}

}  // namespace opdiff::faulty
