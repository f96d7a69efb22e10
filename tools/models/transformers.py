"""Architectures built on softmax attention."""

from tools.models.description import (
    CONTEXT,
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
    embedding,
    float_matrix,
    layer_norm,
    linear,
    rms_norm,
)

HEADS = 4
KV_HEADS = 2
HEAD_SIZE = WIDTH // HEADS
KV_WIDTH = KV_HEADS * HEAD_SIZE
HIDDEN = 512
EXPERTS = 4
EXPERT_HIDDEN = 256
WINDOW = 16  # Shorter than a test prompt, so that the window's mask has an effect.

FULL_HEADS = {"feed_forward_length": HIDDEN, "attention.head_count": HEADS}
GROUPED_HEADS = {**FULL_HEADS, "attention.head_count_kv": KV_HEADS, **RMS_EPSILON}
ROUTING = {"expert_count": EXPERTS, "expert_used_count": 2, "expert_feed_forward_length": EXPERT_HIDDEN}


def attention(kv_width: int = KV_WIDTH, biased: bool = False, biased_output: bool = False) -> Tensors:
    return {
        **linear("attn_q", WIDTH, WIDTH, biased=biased),
        **linear("attn_k", WIDTH, kv_width, biased=biased),
        **linear("attn_v", WIDTH, kv_width, biased=biased),
        **linear("attn_output", WIDTH, WIDTH, biased=biased_output),
    }


def experts(biased: bool = False, gain: float = 1.0) -> Tensors:
    return {
        "ffn_gate_inp.weight": float_matrix(WIDTH, EXPERTS),
        **linear("ffn_gate_exps", WIDTH, EXPERT_HIDDEN, EXPERTS, biased=biased, gain=gain),
        **linear("ffn_up_exps", WIDTH, EXPERT_HIDDEN, EXPERTS, biased=biased, gain=gain),
        **linear("ffn_down_exps", EXPERT_HIDDEN, WIDTH, EXPERTS, biased=biased, gain=1 / gain**2),
    }


PRE_NORMS = {**rms_norm("attn_norm"), **rms_norm("ffn_norm")}
GATED_FFN = {
    **linear("ffn_gate", WIDTH, HIDDEN),
    **linear("ffn_up", WIDTH, HIDDEN),
    **linear("ffn_down", HIDDEN, WIDTH),
}
PLAIN_FFN = {**linear("ffn_up", WIDTH, HIDDEN, biased=True), **linear("ffn_down", HIDDEN, WIDTH, biased=True)}
POSITIONS = {"position_embd.weight": embedding(CONTEXT)}

LLAMA = Architecture("llama", GROUPED_HEADS, RMS_OUTER, LAYERS * [{**PRE_NORMS, **attention(), **GATED_FFN}])

MOE = Architecture(
    "llama",
    {**GROUPED_HEADS, **ROUTING, "feed_forward_length": EXPERT_HIDDEN},
    RMS_OUTER,
    LAYERS * [{**PRE_NORMS, **attention(), **experts()}],
)

_GPT2_LAYER = {
    **layer_norm("attn_norm"),
    **linear("attn_qkv", WIDTH, 3 * WIDTH, biased=True),
    **linear("attn_output", WIDTH, WIDTH, biased=True),
    **layer_norm("ffn_norm"),
    **PLAIN_FFN,
}
GPT2 = Architecture(
    "gpt2",
    {**FULL_HEADS, **NORM_EPSILON},
    {**TOKENS, **POSITIONS, **layer_norm("output_norm"), **OUTPUT},
    LAYERS * [_GPT2_LAYER],
)

_GEMMA2_LAYER = {
    **PRE_NORMS,
    **attention(),
    **rms_norm("post_attention_norm"),
    **GATED_FFN,
    **rms_norm("post_ffw_norm"),
}
GEMMA2 = Architecture(
    "gemma2",
    {
        **GROUPED_HEADS,
        "attention.sliding_window": WINDOW,
        # Far below the trained model's caps, because these scores are far smaller too.
        "attn_logit_softcapping": 5.0,
        "final_logit_softcapping": 3.0,
    },
    {**TOKENS, **rms_norm("output_norm")},
    LAYERS * [_GEMMA2_LAYER],
)

_GPT_OSS_LAYER = {
    **rms_norm("attn_norm"),
    **attention(biased=True, biased_output=True),
    "attn_sinks.weight": between(0.0, 3.0, HEADS),
    **rms_norm("post_attention_norm"),
    "ffn_gate_inp.bias": bias(EXPERTS),
    **experts(biased=True, gain=3.0),  # Large enough to reach the activation's clamp at 7.
}
GPT_OSS = Architecture(
    "gpt-oss",
    {
        **GROUPED_HEADS,
        **ROUTING,
        "attention.sliding_window": WINDOW,
        "rope.scaling.type": "yarn",
        "rope.scaling.factor": 4.0,
        "rope.scaling.original_context_length": CONTEXT // 4,
    },
    RMS_OUTER,
    LAYERS * [_GPT_OSS_LAYER],
)

QWEN2VL = Architecture(
    "qwen2vl",
    {**GROUPED_HEADS, "rope.dimension_sections": [8, 12, 12, 0]},
    RMS_OUTER,
    LAYERS * [{**PRE_NORMS, **attention(biased=True), **GATED_FFN}],
)

_BERT_LAYER = {
    **attention(WIDTH, biased=True, biased_output=True),
    **layer_norm("attn_output_norm"),
    **PLAIN_FFN,
    **layer_norm("layer_output_norm"),
}
BERT = Architecture(
    "bert",
    {**FULL_HEADS, **NORM_EPSILON, "attention.causal": False, "pooling_type": 1},
    {**TOKENS, **POSITIONS, "token_types.weight": embedding(2, narrow=False), **layer_norm("token_embd_norm")},
    LAYERS * [_BERT_LAYER],
)
