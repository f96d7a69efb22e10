"""The vocabulary in which architectures are described. Shapes are in ggml's order, innermost first."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tools.models.files import Metadata

WIDTH = 256  # The smallest row that K-quants accept.
LAYERS = 2
CONTEXT = 4096
VOCABULARY = 260


@dataclass(frozen=True)
class Tensor:
    """Normally distributed values. A narrow tensor takes the model's weight type, and the others stay float32."""

    shape: tuple[int, ...]
    mean: float
    deviation: float
    narrow: bool = False
    bounds: tuple[float, float] | None = None


type Tensors = Mapping[str, Tensor]


@dataclass(frozen=True)
class Architecture:
    gguf_name: str
    settings: Metadata  # Keys lack the architecture's prefix.
    outer: Tensors
    layers: Sequence[Tensors]  # Names lack the `blk.N.` prefix.


def matrix(*shape: int, gain: float = 1.0) -> Tensor:
    """Weights of a product, scaled so that inputs of unit size give outputs of size `gain`."""
    return Tensor(shape, 0.0, gain / shape[0] ** 0.5, narrow=True)


def float_matrix(*shape: int) -> Tensor:
    return Tensor(shape, 0.0, 1.0 / shape[0] ** 0.5)


def embedding(rows: int, narrow: bool = True) -> Tensor:
    """As small as trained embeddings, so that the first norm's epsilon has an effect."""
    return Tensor((WIDTH, rows), 0.0, 0.02, narrow)


def scale(*shape: int) -> Tensor:
    return Tensor(shape, 1.0, 0.2)


def bias(*shape: int) -> Tensor:
    return Tensor(shape, 0.0, 0.1)


def between(low: float, high: float, *shape: int) -> Tensor:
    return Tensor(shape, (low + high) / 2, (high - low) / 4, bounds=(low, high))


def rms_norm(name: str, size: int = WIDTH) -> Tensors:
    return {f"{name}.weight": scale(size)}


def layer_norm(name: str) -> Tensors:
    return {f"{name}.weight": scale(WIDTH), f"{name}.bias": bias(WIDTH)}


def linear(name: str, *shape: int, biased: bool = False, gain: float = 1.0) -> Tensors:
    weight = {f"{name}.weight": matrix(*shape, gain=gain)}
    return {**weight, f"{name}.bias": bias(*shape[1:])} if biased else weight


TOKENS = {"token_embd.weight": embedding(VOCABULARY)}
OUTPUT = linear("output", WIDTH, VOCABULARY)
RMS_OUTER = {**TOKENS, **rms_norm("output_norm"), **OUTPUT}
RMS_EPSILON = {"attention.layer_norm_rms_epsilon": 1e-5}
NORM_EPSILON = {"attention.layer_norm_epsilon": 1e-5}
