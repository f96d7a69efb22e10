"""Fills an architecture with seeded random weights."""

import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path

import gguf
import numpy as np

from tools.models.architectures import ARCHITECTURES
from tools.models.description import CONTEXT, VOCABULARY, WIDTH, Architecture
from tools.models.errors import ModelError
from tools.models.files import FLOAT_TYPES, Array, Metadata, quantize, write_gguf
from tools.models.variants import VARIANTS


def generate(architecture: str, out: Path | str, weight_type: str = "f16", seed: int = 0) -> Path:
    """Writes the model to `out` and returns that path. Types other than f32, f16 and bf16 need llama-quantize."""
    known = ARCHITECTURES | VARIANTS
    if architecture not in known:
        raise ModelError(f"unknown architecture '{architecture}'; choose from {', '.join(known)}")
    if seed < 0:
        raise ModelError(f"the seed must not be negative, and it is {seed}")
    out = Path(out)
    weight_type = weight_type.lower()
    if weight_type not in FLOAT_TYPES:
        with tempfile.TemporaryDirectory() as directory:
            quantize(generate(architecture, Path(directory) / "f16.gguf", "f16", seed), out, weight_type)
        return out

    model = known[architecture]
    settings = {
        "block_count": len(model.layers),
        "context_length": CONTEXT,
        "embedding_length": WIDTH,
        **model.settings,
    }
    metadata = {
        "general.name": f"generated {architecture}",
        **{f"{model.gguf_name}.{key}": value for key, value in settings.items()},
        **({"tokenizer.ggml.model": "none"} if "vocab_size" in settings else _byte_tokenizer()),
    }
    write_gguf(out, model.gguf_name, metadata, _tensors(model, seed), weight_type)
    return out


def _byte_tokenizer() -> Metadata:
    """One token per byte of text, after a start token. SentencePiece spells a space as U+2581."""
    kinds = gguf.TokenType
    tokens = {"<unk>": kinds.UNKNOWN, "<s>": kinds.CONTROL, "</s>": kinds.CONTROL, "\u2581": kinds.NORMAL}
    tokens |= {f"<0x{byte:02X}>": kinds.BYTE for byte in range(256)}
    assert len(tokens) == VOCABULARY
    return {
        "tokenizer.ggml.model": "llama",
        "tokenizer.ggml.tokens": list(tokens),
        "tokenizer.ggml.token_type": [int(kind) for kind in tokens.values()],
        "tokenizer.ggml.scores": [0.0] * len(tokens),
        "tokenizer.ggml.add_space_prefix": False,
        "tokenizer.ggml.token_type_count": 2,  # BERT's two segments.
    }


def _tensors(model: Architecture, seed: int) -> Iterator[tuple[str, Array, bool]]:
    tensors = dict(model.outer)
    for index, layer in enumerate(model.layers):
        tensors |= {f"blk.{index}.{name}": tensor for name, tensor in layer.items()}
    for name, tensor in tensors.items():
        # A stream per tensor, so that editing one line of a description leaves the other weights alone.
        random = np.random.default_rng([seed, zlib.crc32(name.encode())])
        values = random.normal(tensor.mean, tensor.deviation, tensor.shape[::-1])
        if tensor.bounds is not None:
            values = values.clip(*tensor.bounds)
        yield name, values.astype(np.float32), tensor.narrow
