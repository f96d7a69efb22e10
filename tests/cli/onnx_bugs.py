"""Models that ONNX Runtime 1.24.2 gets wrong: those in tests/fixtures/onnx, and others of the same kinds."""

from dataclasses import dataclass, field

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

from tools.paths import ROOT

FIXTURES = ROOT / "tests/fixtures/onnx"
LAYER_NORM_PASSES = ["LayerNormFusionL1", "SimplifiedLayerNormFusion"]  # L2 acts only below opset 17.
LAYER_NORM = ["ReduceMean", "Sub", "Pow", "ReduceMean", "Add", "Sqrt", "Div", "Mul", "Add"]
RMS_NORM = ["Pow", "ReduceMean", "Add", "Sqrt", "Div", "Mul"]
QDQ_CONV = ["DequantizeLinear"] * 3 + ["Conv", "QuantizeLinear"]


@dataclass
class Bug:
    kind: str
    ops: list[str]
    passes: list[str] | None = field(default=None)  # None for a kernel's fault.


BUGS = {
    "pad_maxpool_fusion": Bug("fusion", ["Pad", "MaxPool"], ["Pad_Fusion"]),
    "layernorm_fusion_keepdims0": Bug("fusion", LAYER_NORM, LAYER_NORM_PASSES),
    "qdq_conv_bias_scale": Bug("fusion", QDQ_CONV, ["QDQSelectorActionTransformer"]),
    "rmsnorm_fusion_eps_first": Bug("fusion", RMS_NORM, ["SimplifiedLayerNormFusion"]),
    "gather_to_slice_negative": Bug("wrong-shape", ["Range", "Gather"], ["GatherToSliceFusion"]),
    "div_mul_fusion_int": Bug("fusion", ["Div", "Mul"], ["DivMulFusion"]),
    "cast_float_int_bool": Bug("fusion", ["Cast", "Cast"], []),
    "layernorm_large_mean": Bug("wrong-value", ["LayerNormalization"]),
    "avgpool_ceil_include_pad": Bug("wrong-value", ["AveragePool"]),
    "prelu_inf": Bug("non-finite", ["PRelu"]),
    "pow_int64_precision": Bug("wrong-value", ["Pow"]),
    "sigmoid_tail_log": Bug("lost-accuracy", ["Sigmoid"]),
    "reducesum_long_float": Bug("lost-accuracy", ["ReduceSum"]),
}


def add_fixture(b, name):
    """Adds the fixture's graph and inputs to a builder of its opset, and returns its output."""
    graph = onnx.compose.add_prefix(onnx.load(FIXTURES / name / "model.onnx"), "bug/").graph
    for file in sorted((FIXTURES / name).glob("*/input_*.pb")):
        tensor = onnx.load_tensor(file)
        b.input("bug/" + tensor.name, numpy_helper.to_array(tensor))
    b.nodes += graph.node
    b.initializers += graph.initializer
    return graph.output[0].name


# Each variation takes activations of the shape [1, 128, 8, 8], none of them negative, and gives the same shape.


def padded_pool(b, x):
    return b.MaxPool(b.Pad(b.Sub(x, 5.0), [0, 0, 1, 0, 0, 0, 0, 1]), kernel_shape=[2, 2])


def means_without_their_axis(b, x):
    rows = b.Reshape(b.Slice(x, [0], [1], [1]), [8, 8])
    centred = b.Sub(rows, b.ReduceMean(rows, axes=[-1], keepdims=0))
    variance = b.ReduceMean(b.Pow(centred, 2.0), axes=[-1], keepdims=0)
    normal = b.Div(centred, b.Sqrt(b.Add(variance, 0.1)))
    return b.Add(x, b.Add(b.Mul(normal, np.full(8, 1e-4, np.float32)), np.zeros(8, np.float32) + 1e-5))


def epsilon_first(b, x):
    mean = b.ReduceMean(b.Pow(x, 2.0), axes=[-1])
    return b.Mul(b.Div(x, b.Sqrt(b.Add(1e-6, mean))), np.full(8, 0.5, np.float32))


def bias_of_another_scale(b, x):
    def through_codes(value, scale):
        return b.DequantizeLinear(b.QuantizeLinear(value, scale, np.uint8(0)), scale, np.uint8(0))

    random = np.random.default_rng(0)
    weights = b.DequantizeLinear(random.integers(-40, 40, (128, 128, 1, 1), dtype=np.int8), 0.002, np.int8(0))
    scales = np.full(128, 0.02 * 0.002 * 3, np.float32)
    bias = b.DequantizeLinear(random.integers(0, 999, 128, dtype=np.int32), scales, np.zeros(128, np.int32), axis=0)
    return through_codes(b.Conv(through_codes(x, 0.02), weights, bias), 0.02)


def rolled_by_a_range(b, x):
    return b.Gather(x, b.Range(b.input("start", -3), 5, 1), axis=3)


def integer_reciprocal(b, x):
    counts = b.Cast(b.Mul(x, 10.0), to=TensorProto.INT32)
    return b.Cast(
        b.Mul(b.Div(np.int32(1), b.Add(b.Mod(counts, np.int32(2)), np.int32(1))), counts), to=TensorProto.FLOAT
    )


def truncated_condition(b, x):
    return b.Where(b.Cast(b.Cast(x, to=TensorProto.INT64), to=TensorProto.BOOL), x, 0.0)


def tail_of_sigmoid(b, x):
    return b.Min(b.Reciprocal(b.Mul(b.Sigmoid(b.Sub(x, 21.0)), 1e9)), 1.0)


def in_a_loop(b, x):
    body = type(b)(b.opset, parent=b)
    body.declare("step", np.int64, [])
    goes_on = body.declare("goes_on", np.bool_, [])
    state = body.declare("state", np.float32, [1, 128, 8, 8])
    graph = body.graph(body.Identity(goes_on), body.Abs(padded_pool(body, state)))
    return b.Loop(2, np.True_, x, body=graph)


VARIATIONS = {
    padded_pool: "pad_maxpool_fusion",
    means_without_their_axis: "layernorm_fusion_keepdims0",
    epsilon_first: "rmsnorm_fusion_eps_first",
    bias_of_another_scale: "qdq_conv_bias_scale",
    rolled_by_a_range: "gather_to_slice_negative",
    integer_reciprocal: "div_mul_fusion_int",
    truncated_condition: "cast_float_int_bool",
    tail_of_sigmoid: "sigmoid_tail_log",
    in_a_loop: "pad_maxpool_fusion",
}
