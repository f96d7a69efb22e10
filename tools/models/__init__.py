"""GGUF models for tests, demos and benchmarks: generated ones and one trained one."""

from tools.models.architectures import ARCHITECTURES
from tools.models.errors import ModelError
from tools.models.generated import generate
from tools.models.trained import fetch_trained

__all__ = ["ARCHITECTURES", "ModelError", "fetch_trained", "generate"]
