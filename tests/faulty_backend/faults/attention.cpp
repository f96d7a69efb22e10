// SOFT_MAX and FLASH_ATTN_EXT.
#include <algorithm>
#include <limits>

#include "faulty_backend/fault.h"
#include "faulty_backend/node.h"

namespace opdiff::faulty {
namespace {

constexpr std::size_t softmax_mask_src = 1;
constexpr std::size_t softmax_sinks_src = 2;
constexpr std::size_t flash_keys_src = 1;
constexpr std::size_t flash_values_src = 2;
constexpr std::size_t flash_mask_src = 3;
constexpr std::size_t flash_sinks_src = 4;
constexpr std::size_t scale_param = 0;
constexpr std::size_t soft_cap_param = 2;

constexpr float masked = -std::numeric_limits<float>::infinity();

void use_next_mask_row(Node& node, std::size_t slot) {
  if (node.has_src(slot)) {
    const std::int64_t rows = node.src(slot).ne[1];
    node.gather_src(slot, 1, rows, [rows](std::int64_t row) { return std::min(row + 1, rows - 1); });
  }
}

void softmax_scale(Node& node) { node.set_param(scale_param, 1.0F); }

void softmax_mask_row(Node& node) { use_next_mask_row(node, softmax_mask_src); }

void softmax_sinks(Node& node) { node.drop_src(softmax_sinks_src); }

void softmax_sum(Node& node) {
  node.compute();
  multiply(node.out(), 0.995F);
}

void softmax_nan(Node& node) {
  node.compute();
  transform(node.out(), [](float p) { return p == 0.0F ? std::numeric_limits<float>::quiet_NaN() : p; });
}

void attention_scale(Node& node) { node.set_param(scale_param, node.param<float>(scale_param) * 1.03F); }

void attention_mask_row(Node& node) { use_next_mask_row(node, flash_mask_src); }

void attention_decode_key(Node& node) {
  if (node.src(0).ne[1] != 1 || !node.has_src(flash_mask_src)) {
    return;
  }
  const ggml_tensor& mask = node.copy_src(flash_mask_src);
  for (std::int64_t key = mask.ne[0] - 1; key > 0; --key) {
    if (get(mask, {key}) != masked) {
      set(mask, {key}, masked);
      return;
    }
  }
}

void attention_head_broadcast(Node& node) {
  for (const std::size_t slot : {flash_keys_src, flash_values_src}) {
    const std::int64_t heads = node.src(slot).ne[2];
    node.gather_src(slot, 2, node.src(0).ne[2], [heads](std::int64_t head) { return head % heads; });
  }
}

void attention_soft_cap(Node& node) { node.set_param(soft_cap_param, 0.0F); }

void attention_sinks(Node& node) { node.drop_src(flash_sinks_src); }

void attention_quantised_keys(Node& node) {
  if (const ggml_tensor& keys = node.src(flash_keys_src); ggml_is_quantized(keys.type)) {
    node.gather_src(flash_keys_src, 0, keys.ne[0], [](std::int64_t) { return 0; });
  }
}

}  // namespace

std::vector<Fault> attention_faults() {
  return {
      {"softmax-scale", GGML_OP_SOFT_MAX, without_flash_attention("llama"), "the scale is ignored", softmax_scale},
      {"softmax-mask-row", GGML_OP_SOFT_MAX, without_flash_attention("llama"), "each token uses the next token's mask",
       softmax_mask_row},
      {"softmax-sinks", GGML_OP_SOFT_MAX, without_flash_attention("gpt-oss"), "sinks are ignored", softmax_sinks},
      {"softmax-sum", GGML_OP_SOFT_MAX, on("moe"), "rows sum to 0.995", softmax_sum},
      {"softmax-nan", GGML_OP_SOFT_MAX, without_flash_attention("llama"), "masked scores give NaN, not 0", softmax_nan,
       Kind::non_finite},
      {"attention-scale", GGML_OP_FLASH_ATTN_EXT, on("llama"), "the scale is 3% too large", attention_scale},
      {"attention-mask-row", GGML_OP_FLASH_ATTN_EXT, on("llama"), "each token uses the next token's mask",
       attention_mask_row},
      {"attention-decode-key", GGML_OP_FLASH_ATTN_EXT, on("llama"), "in decode steps only, the newest key is left out",
       attention_decode_key},
      {"attention-head-broadcast", GGML_OP_FLASH_ATTN_EXT, on("llama"),
       "shared heads are chosen by remainder, not by quotient", attention_head_broadcast},
      {"attention-soft-cap", GGML_OP_FLASH_ATTN_EXT, on("gemma2"), "the soft cap is ignored", attention_soft_cap},
      {"attention-sinks", GGML_OP_FLASH_ATTN_EXT, on("gpt-oss"), "sinks are ignored", attention_sinks},
      {"attention-quantised-keys", GGML_OP_FLASH_ATTN_EXT, on("llama", "f16", {"-ctk", "q8_0", "-ctv", "q8_0"}),
       "both blocks of a quantised key are read from the first", attention_quantised_keys},
  };
}

}  // namespace opdiff::faulty
