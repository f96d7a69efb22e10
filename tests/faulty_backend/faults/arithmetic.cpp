// Element-wise arithmetic with broadcasting, and reductions and sorts of rows.
#include <bit>

#include "faulty_backend/fault.h"
#include "faulty_backend/node.h"

namespace opdiff::faulty {
namespace {

bool broadcasts_rows(Node& node) { return ggml_nrows(&node.src(1)) < ggml_nrows(&node.out()); }

void add_bias_tail(Node& node) {
  if (broadcasts_rows(node)) {
    fill_from(node.copy_src(1), 0, node.src(1).ne[0] - 4, 0.0F);
  }
}

void add_stride(Node& node) { assume_contiguous(node.src(1)); }

void add_flipped_bit(Node& node) {
  constexpr std::uint32_t bit = 1U << 18U;
  const ggml_tensor& out = node.out();
  const Index index{out.ne[0] / 3, out.ne[1] / 2};
  node.compute();
  set(out, index, std::bit_cast<float>(std::bit_cast<std::uint32_t>(get(out, index)) ^ bit));
}

void add_id_row(Node& node) { multiply(node.copy_src(2), 0.0F); }

void sub_swapped(Node& node) {
  node.compute();
  multiply(node.out(), -1.0F);
}

void mul_broadcast_wrap(Node& node) {
  if (broadcasts_rows(node)) {
    node.gather_src(1, 0, node.src(1).ne[0], [](std::int64_t i) { return i % 128; });
  }
}

void mul_broadcast_row(Node& node) {
  if (broadcasts_rows(node)) {
    node.src(1).ne[1] = 1;
  }
}

void div_reciprocal(Node& node) {
  transform(node.copy_src(1), [](float divisor) { return 1.0F / truncate_mantissa(1.0F / divisor, 5); });
}

void scale_tail(Node& node) {
  const ggml_tensor input = node.copy_src(0);
  node.compute();
  for_each_index(input, [&](Index index) {
    if (index[0] >= round_down(input.ne[0], 8)) {
      set(node.out(), index, get(input, index));
    }
  });
}

void scale_factor(Node& node) { node.set_param(0, truncate_mantissa(node.param<float>(0), 4)); }

void sum_rows_last_term(Node& node) { fill_from(node.copy_src(0), 0, node.src(0).ne[0] - 1, 0.0F); }

void argsort_direction(Node& node) { node.set_param(0, GGML_SORT_ORDER_ASC); }

void argsort_last_pass(Node& node) {
  if (const ggml_tensor& out = node.out(); out.ne[0] > 2) {
    node.compute();
    for_each_row(out, [&](Index row) {
      const Index second{1, row[1], row[2], row[3]};
      const Index third{2, row[1], row[2], row[3]};
      const float displaced = get(out, second);
      set(out, second, get(out, third));
      set(out, third, displaced);
    });
  }
}

}  // namespace

std::vector<Fault> arithmetic_faults() {
  return {
      {"add-bias-tail", GGML_OP_ADD, on("gpt2"), "the last 4 elements of a broadcast row are not added", add_bias_tail},
      {"add-stride", GGML_OP_ADD, on("moe"), "a strided second operand is read as if contiguous", add_stride,
       Kind::wrong_value, FieldKind::strided_or_in_place},
      {"add-flipped-bit", GGML_OP_ADD, on("llama"), "the fifth mantissa bit of one element is flipped",
       add_flipped_bit},
      {"add-id-row", GGML_OP_ADD_ID, on("gpt-oss"), "every expert gets the first expert's bias", add_id_row},
      {"sub-swapped", GGML_OP_SUB, on("rwkv6"), "the operands are swapped", sub_swapped},
      {"mul-broadcast-wrap", GGML_OP_MUL, on("llama"), "a broadcast row repeats after 128 elements",
       mul_broadcast_wrap},
      {"mul-broadcast-row", GGML_OP_MUL, on("mamba2"), "of several broadcast rows only the first is used",
       mul_broadcast_row},
      {"div-reciprocal", GGML_OP_DIV, on("moe"), "division uses a reciprocal with 5 mantissa bits", div_reciprocal},
      {"scale-tail", GGML_OP_SCALE, on("gemma2"), "elements after the last full group of 8 are not scaled", scale_tail},
      {"scale-factor", GGML_OP_SCALE, on("rwkv7"), "the factor is cut to 4 mantissa bits", scale_factor},
      {"sum-rows-last-term", GGML_OP_SUM_ROWS, on("rwkv7"), "every sum lacks its last term", sum_rows_last_term},
      {"argsort-direction", GGML_OP_ARGSORT, on("moe"), "the order is always ascending", argsort_direction},
      {"argsort-last-pass", GGML_OP_ARGSORT, on("moe"), "the second and third places are swapped", argsort_last_pass},
  };
}

}  // namespace opdiff::faulty
