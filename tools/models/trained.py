"""Converts SmolLM2-135M-Instruct to GGUF. Its activations have the outliers that random weights lack."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import safetensors

from tools.models.errors import ModelError
from tools.models.files import Array, Metadata, quantize, write_gguf
from tools.models.hub import download

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
REVISION = "12fd25f77366fa6b3b4b768ec3050bf629380bac"
FILES = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]
QUANTIZED_TYPES = ["q8_0", "q4_k_m"]


def fetch_trained(directory: Path) -> list[Path]:
    """Makes whichever of smollm2-{f16,q8_0,q4_k_m}.gguf is missing from `directory`, and returns all three."""
    f16 = directory / "smollm2-f16.gguf"
    if not f16.exists():
        _convert(download(REPOSITORY, REVISION, FILES), f16)
    paths = [f16]
    for weight_type in QUANTIZED_TYPES:
        path = directory / f"smollm2-{weight_type}.gguf"
        if not path.exists():
            quantize(f16, path, weight_type)
        paths.append(path)
    return paths


def _convert(snapshot: Path, target: Path) -> None:
    config = _read_json(snapshot / "config.json")
    metadata = {
        "general.name": REPOSITORY,
        "llama.block_count": config["num_hidden_layers"],
        "llama.context_length": config["max_position_embeddings"],
        "llama.embedding_length": config["hidden_size"],
        "llama.feed_forward_length": config["intermediate_size"],
        "llama.attention.head_count": config["num_attention_heads"],
        "llama.attention.head_count_kv": config["num_key_value_heads"],
        "llama.attention.layer_norm_rms_epsilon": config["rms_norm_eps"],
        "llama.rope.freq_base": float(config["rope_theta"]),
        **_tokenizer(snapshot, config),
    }
    write_gguf(target, "llama", metadata, _tensors(snapshot, config), "f16")


def _read_json(path: Path) -> dict[str, Any]:
    return dict(json.loads(path.read_text(encoding="utf-8")))


def _tokenizer(snapshot: Path, config: dict[str, Any]) -> Metadata:
    tokenizer = _read_json(snapshot / "tokenizer.json")
    ids = tokenizer["model"]["vocab"]
    special = {token["content"] for token in tokenizer["added_tokens"] if token["special"]}
    tokens = sorted(ids, key=ids.get)
    types = [int(gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL) for token in tokens]
    return {
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": "smollm",
        "tokenizer.ggml.tokens": tokens,
        "tokenizer.ggml.token_type": types,
        "tokenizer.ggml.merges": tokenizer["model"]["merges"],
        "tokenizer.ggml.bos_token_id": config["bos_token_id"],
        "tokenizer.ggml.eos_token_id": config["eos_token_id"],
        "tokenizer.ggml.add_bos_token": False,
        "tokenizer.chat_template": _read_json(snapshot / "tokenizer_config.json")["chat_template"],
    }


def _tensors(snapshot: Path, config: dict[str, Any]) -> Iterator[tuple[str, Array, bool]]:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    # safetensors' numpy loader rejects bfloat16, so take the raw bytes.
    checkpoint = snapshot / "model.safetensors"
    stored = dict(safetensors.deserialize(checkpoint.read_bytes()))  # type: ignore[no-untyped-call]
    for source_name in sorted(stored):
        tensor = stored.pop(source_name)
        name = names.get_name(source_name, try_suffixes=[".weight"])
        if name is None or tensor["dtype"] != "BF16":
            raise ModelError(f"{REPOSITORY} has an unexpected tensor: {source_name} of type {tensor['dtype']}")
        bits = np.frombuffer(tensor["data"], dtype="<u2").astype(np.uint32) << 16
        values = bits.view(np.float32).reshape(tensor["shape"])
        if name.endswith(("attn_q.weight", "attn_k.weight")):
            values = _interleave_halves(values, head_size)
        yield name, values, values.ndim == 2


def _interleave_halves(weight: Array, head_size: int) -> Array:
    """The checkpoint's RoPE pairs row i of a head with row i + head_size/2. llama.cpp pairs adjacent rows."""
    order = np.arange(head_size).reshape(2, -1).T.ravel()
    return weight.reshape(-1, head_size, weight.shape[1])[:, order].reshape(weight.shape)
