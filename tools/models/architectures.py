"""Every architecture that can be generated, with the ops that it brings to a test."""

from tools.models import recurrent, transformers

ARCHITECTURES = {
    "llama": transformers.LLAMA,  # grouped-query attention, RoPE, SwiGLU
    "moe": transformers.MOE,  # MUL_MAT_ID, ARGSORT, SUM_ROWS
    "mamba": recurrent.MAMBA,  # SSM_CONV, SSM_SCAN with a decay per state element
    "mamba2": recurrent.MAMBA2,  # SSM_SCAN with heads and groups
    "gpt2": transformers.GPT2,  # NORM, GELU, biases, position embeddings
    "gemma2": transformers.GEMMA2,  # soft caps, GeGLU, a sliding window
    "gpt-oss": transformers.GPT_OSS,  # sinks, clamped SwiGLU, ADD_ID, YaRN
    "rwkv6": recurrent.RWKV6,  # RWKV_WKV6
    "rwkv7": recurrent.RWKV7,  # RWKV_WKV7, L2_NORM
    "qwen3next": recurrent.QWEN3NEXT,  # GATED_DELTA_NET, partial RoPE
    "qwen2vl": transformers.QWEN2VL,  # M-RoPE
    "bert": transformers.BERT,  # an encoder: no causal mask, no cache, embeddings in place of logits
}
