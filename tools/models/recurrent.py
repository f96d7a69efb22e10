"""Architectures that carry a state from token to token."""

from tools.models.description import (
    LAYERS,
    NORM_EPSILON,
    OUTPUT,
    RMS_EPSILON,
    RMS_OUTER,
    TOKENS,
    WIDTH,
    Architecture,
    Tensors,
    between,
    bias,
    float_matrix,
    layer_norm,
    linear,
    rms_norm,
    scale,
)
from tools.models.transformers import (
    EXPERT_HIDDEN,
    GROUPED_HEADS,
    HEAD_SIZE,
    HEADS,
    HIDDEN,
    ROUTING,
    attention,
    experts,
)

TAPS = 4
INNER = 2 * WIDTH
RANK = 32  # Of every low-rank projection.
GROUPS = 2
NO_ATTENTION = {"feed_forward_length": 0, "attention.head_count": 0}


def state_space(inner: int, state: int, time_steps: int) -> dict[str, int]:
    return {"ssm.conv_kernel": TAPS, "ssm.inner_size": inner, "ssm.state_size": state, "ssm.time_step_rank": time_steps}


_MAMBA_STATE = 16
_MAMBA_LAYER = {
    **rms_norm("attn_norm"),
    **linear("ssm_in", WIDTH, 2 * INNER),
    "ssm_conv1d.weight": float_matrix(TAPS, INNER),
    "ssm_conv1d.bias": bias(INNER),
    **linear("ssm_x", INNER, RANK + 2 * _MAMBA_STATE),
    **linear("ssm_dt", RANK, INNER),
    "ssm_dt.bias": between(-3.0, 0.0, INNER),
    "ssm_a": between(-4.0, -0.2, _MAMBA_STATE, INNER),
    "ssm_d": scale(INNER),
    **linear("ssm_out", INNER, WIDTH),
}
MAMBA = Architecture(
    "mamba",
    {**NO_ATTENTION, **RMS_EPSILON, **state_space(INNER, _MAMBA_STATE, RANK)},
    RMS_OUTER,
    LAYERS * [_MAMBA_LAYER],
)

_MAMBA2_STATE = 128  # The size that GPU kernels support.
_MAMBA2_HEADS = INNER // HEAD_SIZE
_MAMBA2_CHANNELS = INNER + 2 * GROUPS * _MAMBA2_STATE
_MAMBA2_LAYER = {
    **rms_norm("attn_norm"),
    **linear("ssm_in", WIDTH, INNER + _MAMBA2_CHANNELS + _MAMBA2_HEADS),
    "ssm_conv1d.weight": float_matrix(TAPS, _MAMBA2_CHANNELS),
    "ssm_conv1d.bias": bias(_MAMBA2_CHANNELS),
    "ssm_dt.bias": between(-3.0, 0.0, _MAMBA2_HEADS),
    "ssm_a": between(-4.0, -0.2, 1, _MAMBA2_HEADS),
    "ssm_d": scale(1, _MAMBA2_HEADS),
    "ssm_norm.weight": scale(INNER // GROUPS, GROUPS),
    **linear("ssm_out", INNER, WIDTH),
}
MAMBA2 = Architecture(
    "mamba2",
    {
        **RMS_EPSILON,
        **state_space(INNER, _MAMBA2_STATE, _MAMBA2_HEADS),
        "ssm.group_count": GROUPS,
        "feed_forward_length": 0,
        "attention.head_count": _MAMBA2_HEADS,  # llama.cpp sizes this model's tensors by it.
    },
    RMS_OUTER,
    LAYERS * [_MAMBA2_LAYER],
)


def low_rank(name: str) -> Tensors:
    return {f"{name}1.weight": float_matrix(WIDTH, RANK), f"{name}2.weight": float_matrix(RANK, WIDTH)}


_RWKV_SETTINGS = {**NO_ATTENTION, **NORM_EPSILON, "feed_forward_length": HIDDEN, "wkv.head_size": HEAD_SIZE}
_RWKV_OUTER = {**TOKENS, **layer_norm("token_embd_norm"), **layer_norm("output_norm"), **OUTPUT}
_RWKV_LAYER = {
    **layer_norm("attn_norm"),
    **linear("time_mix_key", WIDTH, WIDTH),
    **linear("time_mix_value", WIDTH, WIDTH),
    **linear("time_mix_receptance", WIDTH, WIDTH),
    **layer_norm("time_mix_ln"),
    **linear("time_mix_output", WIDTH, WIDTH),
    **layer_norm("attn_norm_2"),
    "channel_mix_lerp_k.weight": between(0.0, 1.0, WIDTH, 1, 1),
    **linear("channel_mix_key", WIDTH, HIDDEN),
    **linear("channel_mix_value", HIDDEN, WIDTH),
}

_RWKV6_LAYER = {
    **_RWKV_LAYER,
    "time_mix_lerp_x.weight": between(0.0, 1.0, WIDTH, 1, 1),
    "time_mix_lerp_fused.weight": between(0.0, 1.0, WIDTH, 1, 1, 5),
    "time_mix_w1.weight": float_matrix(WIDTH, 5 * RANK),
    "time_mix_w2.weight": float_matrix(RANK, WIDTH, 5),
    "time_mix_first.weight": between(0.0, 1.0, HEAD_SIZE, HEADS),
    "time_mix_decay.weight": between(-4.0, 0.0, WIDTH),
    **low_rank("time_mix_decay_w"),
    **linear("time_mix_gate", WIDTH, WIDTH),
    "channel_mix_lerp_r.weight": between(0.0, 1.0, WIDTH, 1, 1),
    **linear("channel_mix_receptance", WIDTH, WIDTH),
}
RWKV6 = Architecture(
    "rwkv6",
    {**_RWKV_SETTINGS, "time_mix_extra_dim": RANK, "time_decay_extra_dim": RANK},
    _RWKV_OUTER,
    LAYERS * [_RWKV6_LAYER],
)

_RWKV7_LAYER = {
    **_RWKV_LAYER,
    "time_mix_lerp_fused.weight": between(0.0, 1.0, WIDTH, 1, 1, 6),
    **{f"time_mix_{letter}0.weight": bias(WIDTH) for letter in "wav"},
    **{name: tensor for letter in "wavg" for name, tensor in low_rank(f"time_mix_{letter}").items()},
    "time_mix_k_k.weight": scale(WIDTH),
    "time_mix_k_a.weight": scale(WIDTH),
    "time_mix_r_k.weight": bias(WIDTH),
}
RWKV7 = Architecture(
    "rwkv7",
    {
        **_RWKV_SETTINGS,
        **{f"attention.{use}_lora_rank": RANK for use in ["decay", "iclr", "value_residual_mix", "gate"]},
    },
    _RWKV_OUTER,
    LAYERS * [_RWKV7_LAYER],
)

_QWEN3NEXT_LAYER = {
    **rms_norm("attn_norm"),
    **rms_norm("post_attention_norm"),
    **experts(),
    "ffn_gate_inp_shexp.weight": float_matrix(WIDTH),
    **linear("ffn_gate_shexp", WIDTH, EXPERT_HIDDEN),
    **linear("ffn_up_shexp", WIDTH, EXPERT_HIDDEN),
    **linear("ffn_down_shexp", EXPERT_HIDDEN, WIDTH),
}
_DELTA_CHANNELS = 2 * GROUPS * HEAD_SIZE + WIDTH
_DELTA_NET = {
    **linear("attn_qkv", WIDTH, _DELTA_CHANNELS),
    **linear("attn_gate", WIDTH, WIDTH),
    "ssm_conv1d.weight": float_matrix(TAPS, _DELTA_CHANNELS),
    **linear("ssm_ba", WIDTH, 2 * HEADS),
    "ssm_dt.bias": between(-3.0, 0.0, HEADS),
    "ssm_a": between(-2.0, -0.2, HEADS),
    **rms_norm("ssm_norm", HEAD_SIZE),
    **linear("ssm_out", WIDTH, WIDTH),
}
_GATED_ATTENTION = {
    **attention(),
    **linear("attn_q", WIDTH, 2 * WIDTH),
    **rms_norm("attn_q_norm", HEAD_SIZE),
    **rms_norm("attn_k_norm", HEAD_SIZE),
}
QWEN3NEXT = Architecture(
    "qwen3next",
    {
        **GROUPED_HEADS,
        **ROUTING,
        **state_space(WIDTH, HEAD_SIZE, HEADS),
        "ssm.group_count": GROUPS,
        "expert_shared_feed_forward_length": EXPERT_HIDDEN,
        "full_attention_interval": 2,
        "rope.dimension_count": HEAD_SIZE // 4,
    },
    RMS_OUTER,
    [{**_QWEN3NEXT_LAYER, **_DELTA_NET}, {**_QWEN3NEXT_LAYER, **_GATED_ATTENTION}],
)
