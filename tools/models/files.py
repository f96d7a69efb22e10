"""Writes and quantises GGUF files. A file appears under its final name only when it is complete."""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import gguf
import numpy as np
from numpy.typing import NDArray

from tools.models.errors import ModelError

type Array = NDArray[np.float32]
type Metadata = Mapping[str, bool | int | float | str | list[int] | list[float] | list[str]]

FLOAT_TYPES = {
    "f32": (gguf.GGMLQuantizationType.F32, gguf.LlamaFileType.ALL_F32),
    "f16": (gguf.GGMLQuantizationType.F16, gguf.LlamaFileType.MOSTLY_F16),
    "bf16": (gguf.GGMLQuantizationType.BF16, gguf.LlamaFileType.MOSTLY_BF16),
}


@contextmanager
def atomic_output(path: Path) -> Iterator[Path]:
    """Yields a scratch path that replaces `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".partial-") as directory:
        scratch = Path(directory) / path.name
        yield scratch
        scratch.replace(path)


def write_gguf(
    path: Path, architecture: str, metadata: Metadata, tensors: Iterable[tuple[str, Array, bool]], float_type: str
) -> None:
    """Each tensor is (name, values, narrow). Narrow ones are stored as `float_type`, the others as float32."""
    narrow_type, file_type = FLOAT_TYPES[float_type]
    with atomic_output(path) as scratch:
        writer = gguf.GGUFWriter(scratch, architecture)
        writer.add_file_type(file_type)
        for key, value in metadata.items():
            # llama.cpp wants scalar integers unsigned, and gguf would make them signed.
            value_type = gguf.GGUFValueType.UINT32 if type(value) is int else gguf.GGUFValueType.get_type(value)
            writer.add_key_value(key, value, value_type)
        for name, values, narrow in tensors:
            stored_type = narrow_type if narrow else gguf.GGMLQuantizationType.F32
            writer.add_tensor(name, gguf.quantize(values, stored_type), raw_dtype=stored_type)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()


def quantize(source: Path, target: Path, weight_type: str) -> None:
    # An environment that is not activated keeps the program beside its interpreter.
    program = shutil.which("llama-quantize") or shutil.which("llama-quantize", path=Path(sys.executable).parent)
    if program is None:
        raise ModelError(f"making {weight_type} weights needs llama-quantize, which is not on PATH")
    with atomic_output(target) as scratch:
        command = [program, str(source), str(scratch), weight_type.upper()]
        result = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
        if result.returncode != 0:
            cause = "\n".join(result.stderr.splitlines()[-3:])
            raise ModelError(f"llama-quantize could not make {target} as {weight_type}:\n{cause}")
