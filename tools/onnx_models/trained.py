"""Trained models from Hugging Face."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import safetensors.numpy
from onnx import TensorProto, numpy_helper

from tools.models.hub import download
from tools.onnx_models.builder import Builder, save
from tools.onnx_models.resnet import add_resnet

RESNETS = {18: "491b427b45c94c7fb0e78b5474cc919aff584bbf", 50: "767268603ca0cb0bfe326fa87277f19c419566ef"}
MINILM = ("Xenova/all-MiniLM-L6-v2", "751bff37182d3f1213fa05d7196b954e230abad9")
PIPER = ("rhasspy/piper-voices", "787e2bde51f316fdd6727dbe37b765f37c766413")


def resnet_weights(depth: int) -> dict[str, Any]:
    snapshot = download(f"timm/resnet{depth}.a1_in1k", RESNETS[depth], ["model.safetensors"])
    return dict(safetensors.numpy.load_file(snapshot / "model.safetensors"))


def fetch_resnet(directory: Path, depth: int) -> Path:
    path = directory / f"resnet{depth}.onnx"
    if not path.exists():
        b = Builder()
        logits = add_resnet(b, b.declare("image", np.float32, [1, 3, 224, 224]), resnet_weights(depth))
        save(onnx.shape_inference.infer_shapes(b.model(logits)), path)
    return path


def fetch_minilm(directory: Path, precision: str = "float") -> Path:
    """`precision` is float, quantised or float16. The last is converted here."""
    file = "onnx/model_quantized.onnx" if precision == "quantised" else "onnx/model.onnx"
    source = download(*MINILM, [file]) / file
    if precision != "float16":
        return source
    path = directory / "minilm-float16.onnx"
    return path if path.exists() else save(_to_float16(onnx.load(source)), path)


def fetch_piper() -> Path:
    file = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    return download(*PIPER, [file]) / file


def _to_float16(model: onnx.ModelProto) -> onnx.ModelProto:
    graph = model.graph
    attributes = [attribute for node in graph.node for attribute in node.attribute]
    limits = np.finfo(np.float16)
    for tensor in [*graph.initializer, *(attribute.t for attribute in attributes)]:
        if tensor.data_type == TensorProto.FLOAT:
            values = numpy_helper.to_array(tensor).clip(float(limits.min), float(limits.max))
            tensor.CopyFrom(numpy_helper.from_array(values.astype(np.float16), tensor.name))
    for attribute in attributes:
        if attribute.name == "to" and attribute.i == TensorProto.FLOAT:
            attribute.i = TensorProto.FLOAT16
    for output in graph.output:
        output.type.tensor_type.elem_type = TensorProto.FLOAT16
    return model
