"""Models of extreme values or sizes. Healthy float16 backends break on some, so they are not among ARCHITECTURES."""

from dataclasses import replace

from tools.models.description import WIDTH, Architecture, embedding, rms_norm
from tools.models.transformers import GEMMA2, LLAMA

OVERSIZED_VOCABULARY = 2**31 // (4 * WIDTH) + 4096  # In float32, the last 4,096 rows lie beyond 2 GiB.


def amplified(model: Architecture, **gains: float) -> Architecture:
    """Multiplies the named weights of every layer."""
    layers = [
        {
            name: replace(tensor, deviation=tensor.deviation * gains.get(name.removesuffix(".weight"), 1.0))
            for name, tensor in layer.items()
        }
        for layer in model.layers
    ]
    return replace(model, layers=layers)


VARIANTS = {
    # Attention scores pass 88, where exp overflows. The inputs of ffn_down fit in float16, and its sums do not.
    "llama-large": amplified(LLAMA, attn_q=6, attn_k=6, ffn_up=2000, ffn_down=40),
    # The inputs of ffn_down are float16 subnormals, and its results are of ordinary size.
    "llama-small": amplified(LLAMA, ffn_gate=3e-3, ffn_up=3e-3, ffn_down=1e5),
    "gemma2-large": amplified(GEMMA2, ffn_gate=4),
    # The embeddings double as the output's weights. There is no tokenizer.
    "llama-oversized": replace(
        LLAMA,
        settings={**LLAMA.settings, "vocab_size": OVERSIZED_VOCABULARY},
        outer={"token_embd.weight": embedding(OVERSIZED_VOCABULARY), **rms_norm("output_norm")},
    ),
}
