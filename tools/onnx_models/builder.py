"""Writes ONNX graphs as Python expressions."""

import itertools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper


def save(model: onnx.ModelProto, path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")
    partial.write_bytes(model.SerializeToString())
    return partial.replace(path)


class Builder:
    """`b.Relu(b.Add(x, 1.0))` adds two nodes and returns the name of the result.

    An argument that is not a name becomes an initializer: float32 for Python's floats, int64 for its integers.
    """

    def __init__(self, opset: int = 17, parent: "Builder | None" = None) -> None:
        self.opset = opset
        self.nodes: list[onnx.NodeProto] = []
        self.inputs: list[onnx.ValueInfoProto] = []
        self.initializers: list[onnx.TensorProto] = []
        self.feeds: dict[str, Any] = {}
        self.prefix = ""
        self._numbers: itertools.count[int] = parent._numbers if parent else itertools.count()

    def declare(self, name: str, dtype: Any, shape: Sequence[int | str]) -> str:
        self.inputs.append(helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape))
        return name

    def input(self, name: str, values: Any) -> str:
        """An input of the values' type and shape. `feeds` keeps them."""
        self.feeds[name] = array = _array(values)
        return self.declare(name, array.dtype, array.shape)

    def constant(self, values: Any) -> str:
        self.initializers.append(numpy_helper.from_array(_array(values), f"c{next(self._numbers)}"))
        return str(self.initializers[-1].name)

    def node(self, op: str, *inputs: Any, outputs: int = 1, **attributes: Any) -> list[str]:
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        name = f"{self.prefix}{op}_{next(self._numbers)}"
        results = [f"{name}_out{index or ''}" for index in range(outputs)]
        self.nodes.append(helper.make_node(op, names, results, name, **attributes))
        return results

    def __getattr__(self, op: str) -> Callable[..., str]:
        return lambda *inputs, **attributes: self.node(op, *inputs, **attributes)[0]

    def graph(self, *outputs: str) -> onnx.GraphProto:
        untyped = [onnx.ValueInfoProto(name=name) for name in outputs]
        return helper.make_graph(self.nodes, "graph", self.inputs, untyped, self.initializers)

    def model(self, *outputs: str) -> onnx.ModelProto:
        return helper.make_model_gen_version(self.graph(*outputs), opset_imports=[helper.make_opsetid("", self.opset)])

    def save(self, path: Path, *outputs: str) -> Path:
        """Also writes the feeds, if there are any, beside the model as an `.npz`."""
        save(self.model(*outputs), path)
        if self.feeds:
            np.savez(path.with_suffix(".npz"), **self.feeds)
        return path


def _array(values: Any) -> Any:
    array = np.asarray(values)
    is_pythons = not isinstance(values, np.ndarray | np.generic)
    return array.astype(np.float32) if is_pythons and array.dtype == np.float64 else array
