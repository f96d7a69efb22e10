"""ONNX models for tests and benchmarks."""

from tools.onnx_models.builder import Builder
from tools.onnx_models.resnet import add_resnet
from tools.onnx_models.trained import fetch_minilm, fetch_piper, fetch_resnet, resnet_weights

__all__ = ["Builder", "add_resnet", "fetch_minilm", "fetch_piper", "fetch_resnet", "resnet_weights"]
