"""A ResNet as PyTorch exports it, from weights under torchvision's names."""

from collections.abc import Callable
from typing import Any

from tools.onnx_models.builder import Builder


def add_resnet(b: Builder, image: str, weights: dict[str, Any], midway: Callable[[str], str] = lambda x: x) -> str:
    """Returns the logits. The output of the second of the four stages passes through `midway`."""

    def convolve(x: str, conv: str, norm: str, stride: int = 1) -> str:
        kernel = weights[f"{conv}.weight"]
        size = kernel.shape[-1]
        x = b.Conv(x, kernel, kernel_shape=[size] * 2, pads=[size // 2] * 4, strides=[stride] * 2)
        parts = ("weight", "bias", "running_mean", "running_var")
        return b.BatchNormalization(x, *(weights[f"{norm}.{part}"] for part in parts))

    def block(x: str, name: str, stride: int) -> str:
        depth = 3 if f"{name}.conv3.weight" in weights else 2
        y = x
        for i in range(1, depth + 1):
            y = convolve(y, f"{name}.conv{i}", f"{name}.bn{i}", stride if i == depth - 1 else 1)
            y = b.Relu(y) if i < depth else y
        if f"{name}.downsample.0.weight" in weights:
            x = convolve(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return b.Relu(b.Add(y, x))

    x = b.MaxPool(b.Relu(convolve(image, "conv1", "bn1", 2)), kernel_shape=[3, 3], pads=[1] * 4, strides=[2, 2])
    for stage in range(1, 5):
        blocks = sum(name.startswith(f"layer{stage}.") and name.endswith("conv1.weight") for name in weights)
        for index in range(blocks):
            x = block(x, f"layer{stage}.{index}", 2 if stage > 1 and index == 0 else 1)
        x = midway(x) if stage == 2 else x
    return b.Gemm(b.Flatten(b.GlobalAveragePool(x)), weights["fc.weight"], weights["fc.bias"], transB=1)
