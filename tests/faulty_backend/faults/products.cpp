// MUL_MAT and MUL_MAT_ID. The sources are the weights, the activations and the experts' ids.
#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <span>

#include "faulty_backend/fault.h"
#include "faulty_backend/half_product.h"
#include "faulty_backend/node.h"

namespace opdiff::faulty {
namespace {

constexpr float slight_gain = 1.003F;

bool asks_for_float32(const Node& node) { return node.param<ggml_prec>(0) == GGML_PREC_F32; }

void apply_slight_gain(Node& node) {
  node.compute();
  multiply(node.out(), slight_gain);
}

void sum_in_float16(Node& node) {
  node.compute();
  multiply_in_float16(node.src(0), node.src(1), node.out());
}

void edit_weight_blocks(Node& node, ggml_type type, void (*edit)(std::span<std::byte>)) {
  if (node.src(0).type != type) {
    return;
  }
  const ggml_tensor& weights = node.copy_src(0);
  const std::span bytes(address(weights, {}), ggml_nbytes(&weights));
  for (std::size_t offset = 0; offset < bytes.size(); offset += ggml_type_size(type)) {
    edit(bytes.subspan(offset, ggml_type_size(type)));
  }
}

void matmul_gain(Node& node) {
  if (ggml_is_quantized(node.src(0).type)) {
    apply_slight_gain(node);
  }
}

void matmul_gain_f16(Node& node) {
  if (node.src(0).type == GGML_TYPE_F16) {
    apply_slight_gain(node);
  }
}

void matmul_tail_tile(Node& node) {
  constexpr std::int64_t tile = 32;
  if (const std::int64_t tokens = node.out().ne[1]; tokens > tile) {
    node.compute();
    fill_from(node.out(), 1, round_down(tokens, tile), 0.0F);
  }
}

void matmul_stale_tail(Node& node) { node.compute_only_before(round_down(node.out().ne[0], 8)); }

void matmul_one_element(Node& node) {
  if (const ggml_tensor& out = node.out(); out.ne[0] > 18 && out.ne[1] > 5) {
    node.compute();
    set(out, {17, 5}, get(out, {18, 5}));
  }
}

void matmul_last_term(Node& node) { fill_from(node.copy_src(1), 0, node.src(1).ne[0] - 1, 0.0F); }

void matvec_last_terms(Node& node) {
  if (node.out().ne[1] == 1) {
    fill_from(node.copy_src(1), 0, node.src(1).ne[0] - 8, 0.0F);
  }
}

void matmul_row_stride(Node& node) {
  ggml_tensor& weights = node.src(0);
  weights.nb[1] = ggml_row_size(weights.type, weights.ne[0]);
}

void matmul_head_broadcast(Node& node) {
  if (const std::int64_t heads = node.src(0).ne[2]; heads > 1) {
    node.gather_src(0, 2, node.src(1).ne[2], [heads](std::int64_t head) { return head % heads; });
  }
}

void matmul_nibble_order(Node& node) {
  edit_weight_blocks(node, GGML_TYPE_Q4_0, [](std::span<std::byte> block) {
    for (std::byte& pair : block.subspan(sizeof(ggml_fp16_t))) {
      pair = std::byte{std::rotl(std::to_integer<std::uint8_t>(pair), 4)};
    }
  });
}

void matmul_block_minimum(Node& node) {
  // A block opens with two float16 factors, for its scales and for its minimums.
  edit_weight_blocks(node, GGML_TYPE_Q4_K, [](std::span<std::byte> block) {
    std::ranges::fill(block.subspan(sizeof(ggml_fp16_t), sizeof(ggml_fp16_t)), std::byte{0});
  });
}

void matmul_overflow(Node& node) {
  node.compute();
  transform(node.out(),
            [](float sum) { return std::abs(sum) > 3.0F ? sum * std::numeric_limits<float>::infinity() : sum; });
}

void matmul_ignored_precision(Node& node) {
  if (asks_for_float32(node)) {
    sum_in_float16(node);
  }
}

void honest_float16_sums(Node& node) {
  if (!asks_for_float32(node)) {
    sum_in_float16(node);
  }
}

void experts_last_token(Node& node) {
  if (const ggml_tensor& ids = node.copy_src(2); ids.ne[1] > 1) {
    const auto experts = static_cast<float>(node.src(0).ne[2]);
    for (Index index{0, ids.ne[1] - 1}; index[0] < ids.ne[0]; ++index[0]) {
      set(ids, index, std::fmod(get(ids, index) + 1.0F, experts));
    }
  }
}

void experts_id_stride(Node& node) { assume_contiguous(node.src(2)); }

void experts_shared_input(Node& node) {
  node.gather_src(1, 1, node.src(1).ne[1], [](std::int64_t) { return 0; });
}

}  // namespace

std::vector<Fault> product_faults() {
  return {
      {"matmul-gain", GGML_OP_MUL_MAT, on("llama", "q4_k_m"), "products of quantised weights are 0.3% too large",
       matmul_gain},
      {"matmul-gain-f16", GGML_OP_MUL_MAT, on("llama"), "products of f16 weights are 0.3% too large", matmul_gain_f16},
      {"matmul-tail-tile", GGML_OP_MUL_MAT, on("llama"), "tokens after the last full tile of 32 get zeros",
       matmul_tail_tile},
      {"matmul-stale-tail", GGML_OP_MUL_MAT, on("llama"), "outputs after the last full group of 8 are not written",
       matmul_stale_tail},
      {"matmul-one-element", GGML_OP_MUL_MAT, on("llama"), "element [17,5] gets the value of its neighbour",
       matmul_one_element},
      {"matmul-last-term", GGML_OP_MUL_MAT, on("llama", "q8_0"), "every sum lacks its last term", matmul_last_term},
      {"matvec-last-terms", GGML_OP_MUL_MAT, on("llama"), "the kernel for one token drops the last 8 terms",
       matvec_last_terms},
      {"matmul-row-stride", GGML_OP_MUL_MAT, without_flash_attention("llama"),
       "the rows of a strided first operand are read as if adjacent", matmul_row_stride},
      {"matmul-head-broadcast", GGML_OP_MUL_MAT, without_flash_attention("llama"),
       "shared heads are chosen by remainder, not by quotient", matmul_head_broadcast},
      {"matmul-nibble-order", GGML_OP_MUL_MAT, on("llama", "q4_0"), "the two halves of each q4_0 byte are swapped",
       matmul_nibble_order},
      {"matmul-block-minimum", GGML_OP_MUL_MAT, on("llama", "q4_k_m"), "the minimums of q4_K blocks are not subtracted",
       matmul_block_minimum},
      {"matmul-overflow", GGML_OP_MUL_MAT, on("llama"), "sums beyond 3 overflow to infinity", matmul_overflow,
       Kind::non_finite},
      {"matmul-ignored-precision", GGML_OP_MUL_MAT, without_flash_attention("llama"),
       "sums are float16 although the op asks for float32", matmul_ignored_precision},
      {"honest-float16-sums", GGML_OP_MUL_MAT, on("llama"), "not a bug: sums are float16 where the op allows it",
       honest_float16_sums, Kind::none},
      {"experts-gain", GGML_OP_MUL_MAT_ID, on("moe"), "products are 0.3% too large", apply_slight_gain},
      {"experts-last-token", GGML_OP_MUL_MAT_ID, on("moe"), "the last token of a batch goes to the wrong experts",
       experts_last_token},
      {"experts-id-stride", GGML_OP_MUL_MAT_ID, on("moe"), "the strided ids are read as if contiguous",
       experts_id_stride},
      {"experts-shared-input", GGML_OP_MUL_MAT_ID, on("moe"), "every expert reads the first expert's activations",
       experts_shared_input},
  };
}

}  // namespace opdiff::faulty
