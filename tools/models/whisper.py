"""Converts openai/whisper-tiny to whisper.cpp's own file format, which is older than GGUF."""

import json
import struct
from collections.abc import Iterator
from pathlib import Path

import gguf
import numpy as np
import safetensors.numpy

from tools.models.files import Array, atomic_output
from tools.models.hub import download

REPOSITORY = "openai/whisper-tiny"
REVISION = "169d4a4341b33bc18d8881c4b69c2e104e1cc0af"
FILES = ["config.json", "preprocessor_config.json", "vocab.json", "model.safetensors"]
MAGIC = 0x67676D6C

# The header's sizes, in order.
SIZES = [
    "vocab_size",
    *["max_source_positions", "d_model", "encoder_attention_heads", "encoder_layers"],
    *["max_target_positions", "d_model", "decoder_attention_heads", "decoder_layers"],
    "num_mel_bins",
]

# From the checkpoint's names to whisper.cpp's, applied in order.
RENAMINGS = [
    ("model.", ""),
    ("layers", "blocks"),
    ("embed_positions.weight", "positional_embedding"),
    ("embed_tokens", "token_embedding"),
    ("encoder.layer_norm", "encoder.ln_post"),
    ("final_layer_norm", "mlp_ln"),
    ("layer_norm", "ln"),
    ("self_attn", "attn"),
    ("encoder_attn", "cross_attn"),
    ("q_proj", "query"),
    ("k_proj", "key"),
    ("v_proj", "value"),
    ("out_proj", "out"),
    ("fc1", "mlp.0"),
    ("fc2", "mlp.2"),
]


def fetch_whisper(directory: Path) -> Path:
    """Makes whisper-tiny.bin in `directory` if it is missing, and returns it."""
    path = directory / "whisper-tiny.bin"
    if not path.exists():
        snapshot = download(REPOSITORY, REVISION, FILES)
        with atomic_output(path) as scratch, scratch.open("wb") as file:
            file.writelines(_parts(snapshot))
    return path


def _integers(*values: int) -> bytes:
    return struct.pack(f"<{len(values)}i", *values)


def _parts(snapshot: Path) -> Iterator[bytes]:
    config, preprocessor, vocabulary = (json.loads((snapshot / name).read_bytes()) for name in FILES[:3])
    yield _integers(MAGIC, *(config[size] for size in SIZES), gguf.LlamaFileType.MOSTLY_F16)

    filters = np.array(preprocessor["mel_filters"], dtype="<f4")
    yield _integers(*filters.shape) + filters.tobytes()

    # The vocabulary spells each byte as a printable character: itself if it is one, or else one from U+0100 on.
    printable = [byte for byte in range(256) if chr(byte).isprintable() and chr(byte) != " "]
    others = [byte for byte in range(256) if byte not in printable]
    bytes_by_character = {chr(byte): byte for byte in printable} | {chr(256 + i): byte for i, byte in enumerate(others)}
    yield _integers(len(vocabulary))
    for token in sorted(vocabulary, key=vocabulary.get):
        yield _integers(len(token)) + bytes(bytes_by_character[character] for character in token)

    for name, values in safetensors.numpy.load_file(snapshot / "model.safetensors").items():
        yield _tensor(name, values)


def _tensor(name: str, values: Array) -> bytes:
    for old, new in RENAMINGS:
        name = name.replace(old, new)
    is_narrow = values.ndim > 1 and not name.endswith("positional_embedding")
    if ".conv" in name and name.endswith(".bias"):
        values = values.reshape(-1, 1)
    stored_type = gguf.GGMLQuantizationType.F16 if is_narrow else gguf.GGMLQuantizationType.F32
    header = _integers(values.ndim, len(name), stored_type, *reversed(values.shape))
    return header + name.encode() + values.astype("<f2" if is_narrow else "<f4").tobytes()
