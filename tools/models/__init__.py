"""Models for tests, demos and benchmarks: generated ones and trained ones."""

from tools.models.architectures import ARCHITECTURES
from tools.models.errors import ModelError
from tools.models.generated import generate
from tools.models.trained import fetch_trained
from tools.models.whisper import fetch_whisper

__all__ = ["ARCHITECTURES", "ModelError", "fetch_trained", "fetch_whisper", "generate"]
