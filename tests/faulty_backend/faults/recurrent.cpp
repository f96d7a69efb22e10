// State-space, RWKV and delta-net ops. Their result holds the tokens' outputs and then the final state.
#include <algorithm>
#include <numbers>
#include <utility>

#include "faulty_backend/fault.h"
#include "faulty_backend/node.h"

namespace opdiff::faulty {
namespace {

constexpr std::size_t conv_taps_src = 1;
constexpr std::size_t scan_state_src = 0;
constexpr std::size_t scan_inputs_src = 1;
constexpr std::size_t scan_decay_src = 3;
constexpr std::size_t scan_b_src = 4;
constexpr std::size_t scan_c_src = 5;
constexpr std::size_t wkv6_bonus_src = 3;
constexpr std::size_t wkv6_decay_src = 4;
constexpr std::size_t wkv7_a_src = 4;
constexpr std::size_t wkv7_b_src = 5;
constexpr std::size_t delta_values_src = 2;
constexpr std::size_t delta_gate_src = 3;

void ssm_conv_reversed(Node& node) {
  const std::int64_t taps = node.src(conv_taps_src).ne[0];
  node.gather_src(conv_taps_src, 0, taps, [taps](std::int64_t tap) { return taps - 1 - tap; });
}

void ssm_conv_last_channel(Node& node) {
  node.compute();
  fill_from(node.out(), 0, node.out().ne[0] - 1, 0.0F);
}

void ssm_scan_initial_state(Node& node) { fill_from(node.copy_src(scan_state_src), 0, 0, 0.0F); }

void ssm_scan_decay(Node& node) { multiply(node.copy_src(scan_decay_src), 1.02F); }

void ssm_scan_groups(Node& node) {
  for (const std::size_t slot : {scan_b_src, scan_c_src}) {
    node.gather_src(slot, 1, 1, [](std::int64_t) { return 0; });
  }
}

void ssm_scan_final_state(Node& node) { node.compute_only_before(ggml_nelements(&node.src(scan_inputs_src))); }

void wkv6_bonus(Node& node) { multiply(node.copy_src(wkv6_bonus_src), 0.0F); }

void wkv6_decay_floor(Node& node) {
  transform(node.copy_src(wkv6_decay_src), [](float decay) { return std::max(decay, 0.1F); });
}

void wkv7_swapped(Node& node) { std::swap(node.src(wkv7_a_src), node.src(wkv7_b_src)); }

void delta_net_gate(Node& node) { multiply(node.copy_src(delta_gate_src), std::numbers::ln2_v<float>); }

void delta_net_stride(Node& node) { assume_contiguous(node.src(delta_values_src)); }

}  // namespace

std::vector<Fault> recurrent_faults() {
  return {
      {"ssm-conv-reversed", GGML_OP_SSM_CONV, on("mamba"), "the taps are applied in reverse order", ssm_conv_reversed},
      {"ssm-conv-last-channel", GGML_OP_SSM_CONV, on("mamba2"), "the last channel is zero", ssm_conv_last_channel},
      {"ssm-scan-initial-state", GGML_OP_SSM_SCAN, on("mamba"),
       "the scan starts from zero, which shows only in decode steps", ssm_scan_initial_state},
      {"ssm-scan-decay", GGML_OP_SSM_SCAN, on("mamba"), "the decay rate is 2% too large", ssm_scan_decay},
      {"ssm-scan-groups", GGML_OP_SSM_SCAN, on("mamba2"), "every head uses the first group's B and C", ssm_scan_groups},
      {"ssm-scan-final-state", GGML_OP_SSM_SCAN, on("mamba2"),
       "the outputs are right but the final state is not written", ssm_scan_final_state},
      {"wkv6-bonus", GGML_OP_RWKV_WKV6, on("rwkv6"), "the current token's bonus is left out", wkv6_bonus},
      {"wkv6-decay-floor", GGML_OP_RWKV_WKV6, on("rwkv6"), "decays below 0.1 are raised to 0.1", wkv6_decay_floor},
      {"wkv7-swapped", GGML_OP_RWKV_WKV7, on("rwkv7"), "the two vectors of the state update are swapped", wkv7_swapped},
      {"delta-net-gate", GGML_OP_GATED_DELTA_NET, on("qwen3next"), "the gate is a power of 2, not of e",
       delta_net_gate},
      {"delta-net-stride", GGML_OP_GATED_DELTA_NET, on("qwen3next"), "strided values are read as if contiguous",
       delta_net_stride},
  };
}

}  // namespace opdiff::faulty
