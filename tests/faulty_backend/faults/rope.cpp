// ROPE. The sources are the values and their positions.
#include "faulty_backend/fault.h"
#include "faulty_backend/node.h"

namespace opdiff::faulty {
namespace {

constexpr std::size_t rotated_dims_param = 1;
constexpr std::size_t mode_param = 2;
constexpr std::size_t base_param = 5;
constexpr std::size_t yarn_mix_param = 7;

void rope_pairing(Node& node) {
  if (node.param<int>(mode_param) == GGML_ROPE_TYPE_NORMAL) {
    node.set_param(mode_param, GGML_ROPE_TYPE_NEOX);
  }
}

void rope_base(Node& node) { node.set_param(base_param, node.param<float>(base_param) * 1.01F); }

void rope_decode_position(Node& node) {
  if (node.out().ne[2] == 1) {
    transform(node.copy_src(1), [](float position) { return position - 1.0F; });
  }
}

void rope_yarn(Node& node) { node.set_param(yarn_mix_param, 0.0F); }

void rope_partial(Node& node) { node.set_param(rotated_dims_param, static_cast<int>(node.out().ne[0])); }

void rope_position_layout(Node& node) {
  const std::int64_t tokens = node.out().ne[2];
  const std::int64_t axes = node.src(1).ne[0] / tokens;
  node.gather_src(1, 0, tokens * axes, [=](std::int64_t i) { return (i % tokens * axes) + (i / tokens); });
}

}  // namespace

std::vector<Fault> rope_faults() {
  return {
      {"rope-pairing", GGML_OP_ROPE, on("llama"), "pairs are half a head apart where they should be adjacent",
       rope_pairing},
      {"rope-base", GGML_OP_ROPE, on("llama"), "the frequency base is 1% too large", rope_base},
      {"rope-decode-position", GGML_OP_ROPE, on("llama"), "in decode steps only, the position is one too small",
       rope_decode_position},
      {"rope-yarn", GGML_OP_ROPE, on("gpt-oss"), "YaRN scaling is applied as linear scaling", rope_yarn},
      {"rope-partial", GGML_OP_ROPE, on("qwen3next"), "the whole head is rotated where only a part should be",
       rope_partial},
      {"rope-position-layout", GGML_OP_ROPE, on("qwen2vl"), "M-RoPE positions are read by token, not by axis",
       rope_position_layout},
  };
}

}  // namespace opdiff::faulty
