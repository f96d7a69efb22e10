"""Single ONNX nodes with seeded inputs, of the sizes and modes that ONNX's own tests leave out."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from onnx import ModelProto, helper, numpy_helper

MICROSOFT = "com.microsoft"
random = np.random.default_rng(5)


@dataclass
class Case:
    op: str
    inputs: tuple
    attributes: dict
    outputs: tuple


def case(op, *inputs, outputs=(True,), **attributes) -> Case:
    """An input that is None, or an output that is False, is left out. `ms.` marks com.microsoft."""
    return Case(op, inputs, attributes, outputs)


def model_of(cases: list[Case], opset: int) -> ModelProto:
    """The cases side by side, with their inputs as initialisers."""
    nodes, initialisers, outputs = [], [], []
    for index, each in enumerate(cases):
        name = f"{each.op}_{index}"
        inputs = ["" if value is None else f"{name}_in{i}" for i, value in enumerate(each.inputs)]
        made = [f"{name}_out{i}" if wanted else "" for i, wanted in enumerate(each.outputs)]
        domain = MICROSOFT if each.op.startswith("ms.") else ""
        nodes.append(
            helper.make_node(each.op.removeprefix("ms."), inputs, made, name, domain=domain, **each.attributes)
        )
        initialisers += [
            numpy_helper.from_array(np.asarray(v), n) for v, n in zip(each.inputs, inputs, strict=True) if n
        ]
        outputs += [helper.make_empty_tensor_value_info(output) for output in made if output]
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid(MICROSOFT, 1)]
    return helper.make_model(
        helper.make_graph(nodes, "cases", [], outputs, initialisers), opset_imports=opsets, ir_version=11
    )


def normal(*shape, scale=1.0, mean=0.0, dtype=np.float32):
    return (mean + scale * random.standard_normal(shape)).astype(dtype)


def uniform(low, high, *shape):
    return random.uniform(low, high, shape).astype(np.float32)


def codes(*shape, dtype=np.uint8):
    # Signed codes keep to 7 bits, where x86 without VNNI does not saturate.
    return random.integers(*((0, 256) if dtype == np.uint8 else (-64, 64)), shape).astype(dtype)


def longs(*numbers):
    return np.array(numbers, np.int64)


def ints(*numbers):
    return np.array(numbers, np.int32)


def functions(dtype) -> Iterator[Case]:
    wide = np.concatenate([normal(3000, scale=scale) for scale in (1e-3, 1, 8)]).astype(dtype)
    names = "Sigmoid Tanh Erf Softplus Softsign Elu Selu HardSigmoid HardSwish LeakyRelu Mish Gelu Sin Cos Atan Round"
    for op in names.split():
        yield case(op, wide)
    yield case("Gelu", wide, approximate="tanh")
    yield case("Exp", wide / 4)
    for op in ("Log", "Sqrt", "Reciprocal"):
        yield case(op, np.abs(wide) + dtype(1e-3))
    yield case("Pow", np.abs(wide) + dtype(0.1), normal(9000, scale=0.5, dtype=dtype))
    for op in ("ms.Gelu", "ms.QuickGelu", "ms.FastGelu"):
        yield case(op, wide)
    for op in ("ms.BiasGelu", "ms.FastGelu"):
        yield case(op, wide.reshape(-1, 100), normal(100, dtype=dtype))
    for op in ("Add", "Sub", "Mul", "Div", "Sum", "Mean", "Max"):
        yield case(op, normal(3, 1, 5, 1, 7, dtype=dtype), normal(4, 1, 6, 7, mean=5, dtype=dtype))


def sums(dtype) -> Iterator[Case]:
    x = normal(6, 700, 33, mean=1, dtype=dtype)
    for op, axis in itertools.product(("Sum", "Mean", "L1", "L2", "SumSquare", "LogSumExp", "Max"), (1, 2)):
        yield case("Reduce" + op, x, longs(axis))
    yield case("ReduceSum", np.full((20000, 3), 0.3, dtype), longs(0))
    yield case("CumSum", x.astype(np.float32), np.int64(1), reverse=1)
    for op, axis in itertools.product(("Softmax", "LogSoftmax"), (1, 2)):
        yield case(op, 9 * x, axis=axis)
    yield case("TopK", x, longs(9), axis=1, outputs=(True, True))
    scale, bias = normal(33, dtype=dtype), normal(33, dtype=dtype)
    yield case("LayerNormalization", x + 20, scale, bias, outputs=(True, True, True))
    yield case("RMSNormalization", x, scale)
    yield case("SimplifiedLayerNormalization", x, scale)
    yield case("ms.SkipLayerNormalization", x, x[::-1], scale, bias, bias, outputs=(True, False, False, True))
    yield case("ms.SkipSimplifiedLayerNormalization", x, x[::-1], scale, outputs=(True, False, False, True))
    image = normal(2, 33, 19, 21, mean=2, dtype=dtype)
    yield case("InstanceNormalization", image, scale, bias)
    yield case("GroupNormalization", image, scale, bias, num_groups=3)
    yield case("BatchNormalization", image, scale, bias, bias + 2, scale * scale)
    yield case("LRN", image, size=5, alpha=0.1)
    words, places, segments = (normal(rows, 33, dtype=dtype) for rows in (50, 9, 2))
    ids = random.integers(0, 50, (2, 7)).astype(np.int32)
    mask = (np.arange(7) < ints(7, 4)[:, None]).astype(np.int32)
    yield case(
        "ms.EmbedLayerNormalization", ids, ids % 2, words, places, segments, scale, bias, mask, outputs=(True,) * 3
    )


def products(dtype) -> Iterator[Case]:
    def real(*shape, **options):
        return normal(*shape, dtype=dtype, **options)

    yield case("MatMul", real(3, 1, 17, 300), real(2, 300, 70))
    yield case("Gemm", real(300, 17), real(70, 300), real(70, scale=100), transA=1, transB=1, alpha=0.3, beta=2.0)
    yield case("ms.FusedMatMul", real(17, 2, 90), real(2, 40, 90), transB=1, transBatchA=1, alpha=0.3)
    yield case("Einsum", real(2, 3, 9, 40), real(2, 11, 3, 40), equation="bhqd,bkhd->bqhk")
    for channels, filters, groups in ((12, 300, 1), (12, 80, 2), (12, 12, 12), (12, 24, 12)):
        x, weights = real(2, channels, 13, 15), real(filters, channels // groups, 3, 2)
        yield case("Conv", x, weights, real(filters), group=groups, strides=[1, 2], pads=[1, 0, 2, 1], dilations=[2, 1])
        yield case("Conv", x, weights, group=groups, strides=[2, 2], auto_pad="SAME_LOWER")
    yield case("Conv", real(1, 3, 5, 6, 7), real(4, 3, 2, 3, 2), real(4), pads=[1] * 6)
    yield case("ConvTranspose", real(1, 8, 30), real(8, 5, 16), real(10), strides=[8], pads=[4, 4], group=2)
    yield case("ConvTranspose", real(1, 4, 7, 6), real(4, 3, 3, 3), strides=[2, 2], auto_pad="SAME_UPPER")
    image = real(2, 3, 14, 17)
    window = {"kernel_shape": [3, 4], "strides": [2, 3], "pads": [1, 1, 0, 2]}
    yield case("MaxPool", image, outputs=(True, True), ceil_mode=1, storage_order=1, **window)
    yield case("AveragePool", image, ceil_mode=1, **window)
    yield case("AveragePool", image, count_include_pad=1, **window)
    yield case("LpPool", image, p=3, **window)
    yield case("GlobalAveragePool", image)
    for bits, level, has_zeros in ((4, 0, False), (4, 0, True), (4, 4, True), (8, 4, False)):
        weights, scales = codes(48, 5, 4 * bits), real(48, 5, scale=0.1)
        zeros = codes(48, 3) if has_zeros else None
        yield case(
            "ms.MatMulNBits",
            real(2, 9, 160),
            weights,
            scales,
            zeros,
            None,
            real(48),
            K=160,
            N=48,
            bits=bits,
            block_size=32,
            accuracy_level=level,
        )


def attention(dtype) -> Iterator[Case]:
    def real(*shape, **options):
        return normal(*shape, dtype=dtype, **options)

    three = (True,) * 3
    query, key, value = real(2, 9, 128), real(2, 9, 64), real(2, 9, 64)
    past = real(2, 2, 5, 32), real(2, 2, 5, 32)
    padding = (np.arange(9) < ints(9, 6)[:, None]).astype(np.int32)
    heads = {"q_num_heads": 4, "kv_num_heads": 2}
    yield case("Attention", query, key, value, real(9, 14), *past, is_causal=1, outputs=three, **heads)
    yield case("Attention", real(2, 4, 70, 32), real(2, 4, 90, 32), real(2, 4, 90, 48), softcap=2.0)
    projection = query, real(128, 192, scale=0.1), real(192)
    for mask in (None, padding, ints(9, 6), ints(9, 6, 0, 2)):
        yield case("ms.Attention", *projection, mask, num_heads=2)
    yield case("ms.Attention", *projection, None, np.stack(past), num_heads=2, unidirectional=1, outputs=(True, True))
    yield case("ms.MultiHeadAttention", key, key[::-1], value, real(192), padding, real(1, 2, 9, 9), num_heads=2)
    yield case(
        "ms.MultiHeadAttention", key, key, value, None, None, None, *past, num_heads=2, unidirectional=1, outputs=three
    )
    yield case("ms.MultiHeadAttention", key, *past, num_heads=2)
    angles = np.outer(np.arange(40), 0.6 ** np.arange(16))
    tables = np.cos(angles).astype(dtype), np.sin(angles).astype(dtype)
    positions = random.integers(0, 40, (2, 9))
    yield case("RotaryEmbedding", query, *tables, positions, num_heads=4)
    yield case("ms.RotaryEmbedding", query, positions, *tables, interleaved=1)
    yield case("ms.RotaryEmbedding", real(2, 3, 9, 64), longs(4), *tables, rotary_embedding_dim=32, num_heads=3)
    groups = {"num_heads": 4, "kv_num_heads": 2, "outputs": three}
    prompt = None, None, ints(8, 5), np.int32(9)
    step = *past, ints(5, 3), np.int32(6)
    yield case("ms.GroupQueryAttention", query, key, value, *prompt, *tables, do_rotary=1, **groups)
    yield case("ms.GroupQueryAttention", query, key, value, *prompt, local_window_size=3, softcap=3.0, **groups)
    yield case("ms.GroupQueryAttention", real(2, 1, 256), None, None, *step, *tables, do_rotary=1, **groups)
    yield case("ms.GroupQueryAttention", real(2, 1, 256), None, None, *step, None, None, None, None, real(4), **groups)


def quantised() -> Iterator[Case]:
    x, scale, zero = normal(4, 64, 50), np.float32(0.021), np.uint8(121)
    yield case("QuantizeLinear", x, scale, zero)
    yield case("QuantizeLinear", x, uniform(0.01, 0.1, 4, 4, 50), codes(4, 4, 50, dtype=np.int8), block_size=16)
    yield case("DequantizeLinear", codes(4, 64, 50), uniform(0.01, 0.1, 64), codes(64))
    yield case("DynamicQuantizeLinear", x, outputs=(True,) * 3)
    left, right, scales = codes(3, 20, 50), codes(50, 40, dtype=np.int8), uniform(0.001, 0.002, 40)
    right_zero, result = np.int8(1), (np.float32(0.05), np.uint8(130))
    yield case("MatMulInteger", left, right, zero, codes(40, dtype=np.int8))
    yield case("QLinearMatMul", left, scale, zero, right, scales[0], right_zero, *result)
    yield case(
        "ms.QGemm", left[0], scale, zero, right, scales[0], right_zero, np.arange(40, dtype=np.int32) * 99, *result
    )
    yield case("ms.MatMulIntegerToFloat", left, right, scale, scales, zero, right_zero, normal(40))
    yield case("ms.DynamicQuantizeMatMul", x, right, scales, right_zero, normal(40))
    image, filters = codes(1, 6, 19, 20), codes(40, 3, 3, 3, dtype=np.int8)
    biases = np.arange(40, dtype=np.int32) * 99
    yield case("ConvInteger", image, codes(40, 6, 3, 3), zero, zero, pads=[1] * 4)
    yield case("QLinearConv", image, scale, zero, filters, scales, np.zeros(40, np.int8), *result, biases, group=2)
    for op in ("ms.QLinearAdd", "ms.QLinearMul"):
        yield case(op, image, scale, zero, codes(6, 1, 20), np.float32(0.013), np.uint8(99), *result)
    for op in ("ms.QLinearSigmoid", "ms.QLinearLeakyRelu", "ms.QLinearGlobalAveragePool"):
        yield case(op, image, scale, zero, np.float32(0.004), np.uint8(20))
    yield case("ms.QLinearAveragePool", image, scale, zero, *result, kernel_shape=[3, 3])
    yield case("ms.QLinearConcat", *result, image, scale, zero, image, np.float32(0.09), zero, axis=1)
    yield case("ms.GatherBlockQuantized", codes(30, 32), longs(3, 7, 29), uniform(0.01, 0.1, 30, 2), block_size=32)


def others() -> Iterator[Case]:
    image = normal(1, 2, 13, 17)
    for mode, coordinates in itertools.product(
        ("nearest", "linear", "cubic"), ("half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel")
    ):
        for size in ((39, 30), (5, 7)):
            yield case(
                "Resize", image, None, None, longs(1, 2, *size), mode=mode, coordinate_transformation_mode=coordinates
            )
    for mode in ("linear", "cubic"):
        yield case("Resize", image, None, np.float32([1, 1, 0.4, 0.6]), mode=mode, antialias=1, exclude_outside=1)
    for mode, padding in itertools.product(("nearest", "linear", "cubic"), ("zeros", "reflection")):
        yield case("GridSample", image, uniform(-1.3, 1.3, 1, 9, 8, 2), mode=mode, padding_mode=padding)
    for mode in ("constant", "reflect", "edge", "wrap"):
        yield case("Pad", image, longs(0, 0, 3, 0, 0, 1, 2, 5), mode=mode)
    for op, gates in (("RNN", 1), ("GRU", 3), ("LSTM", 4)):
        weights = (
            normal(2, 24 * gates, 10, scale=0.3),
            normal(2, 24 * gates, 24, scale=0.15),
            normal(2, 48 * gates, scale=0.3),
        )
        yield case(
            op,
            normal(40, 3, 10),
            *weights,
            ints(40, 7, 22),
            normal(2, 3, 24),
            hidden_size=24,
            direction="bidirectional",
            outputs=(True, True),
        )
    yield case("LpNormalization", image, axis=2)
    yield case("DFT", normal(3, 256, 1), onesided=1)
    yield case("STFT", normal(1, 900, 1), np.int64(50), uniform(0, 1, 128))
    yield case("NonMaxSuppression", uniform(0, 1, 1, 80, 4), uniform(0, 1, 1, 3, 80), longs(20), np.float32([0.4]))
    large = random.integers(-(2**62), 2**62, (5, 9))
    for op in ("Add", "Div", "Mod", "Less", "BitwiseXor"):
        yield case(op, large, large[0] // 2**20)
    yield case("ScatterND", image, longs(0, 1, 0, 1, 0, 0).reshape(3, 2), normal(3, 13, 17), reduction="add")
    yield case("RandomNormalLike", normal(5000), mean=2.0, scale=3.0)
    yield case("RandomUniform", shape=[5000], low=-1.0, high=4.0)
    yield case("Multinomial", normal(3, 10), sample_size=500)
    yield case("Dropout", normal(5000), np.float32(0.3), np.bool_(True), outputs=(True, True))


def old_forms() -> Iterator[Case]:
    """As of opset 9, with attributes where later opsets have inputs."""
    image = normal(2, 3, 6, 8)
    yield case("Softmax", image, axis=2)
    yield case("Clip", image, max=0.5)
    yield case("Pad", image, pads=[0, 0, -1, 2, 0, 1, 1, -3], value=1.5)
    yield case("Slice", image, starts=[1, -5], ends=[99, -1], axes=[2, 3])
    yield case("Split", image, axis=3, split=[3, 5], outputs=(True, True))
    yield case("Unsqueeze", image, axes=[4, 0])
    yield case("ReduceSum", image, axes=[0, 2], keepdims=0)
    yield case("TopK", image, k=3, outputs=(True, True))
    yield case("Dropout", image)
    yield case("OneHot", longs(0, 2, 7), longs(4), np.float32([0.5, 2]), axis=0)
    for mode in ("nearest", "linear"):
        yield case("Upsample", image, np.float32([1, 1, 3, 1.5]), mode=mode)


def edges() -> Iterator[Case]:
    empty, masked = normal(3, 0, 4), np.where(normal(6, 50) > 0, normal(6, 50), np.float32(-np.inf))
    for op in ("Sigmoid", "Softmax", "Transpose", "NonZero", "ReduceSum", "Shape"):
        yield case(op, empty)
    yield case("MatMul", normal(3, 0), normal(0, 5))
    yield case("Concat", empty, normal(3, 2, 4), axis=1)
    yield case("Conv", normal(0, 3, 8), normal(4, 3, 3))
    for op in ("Softmax", "LogSoftmax", "Exp", "Relu", "Tanh", "Sigmoid", "ReduceMax", "ReduceLogSumExp"):
        yield case(op, masked)
    yield case("Softmax", np.maximum(masked, np.finfo(np.float32).min))
    yield case("Add", masked, normal(50))
    yield case("Log", np.float32([0, 1e-44, 3e-40, 1e-37, 2]))
    yield case("MaxPool", masked[None], kernel_shape=[2])
    yield case("LayerNormalization", np.full((2, 384), 0.7, np.float32), normal(384))
    yield case("Conv", np.zeros((1, 64, 9), np.float32), normal(40, 64, 3), normal(40))
    yield case("Gemm", normal(5, 2000, scale=1e-4), normal(2000, 40), normal(40, scale=1e3))
    yield case("MatMul", np.full((3, 20000), 0.3, np.float32), np.full((20000, 40), 0.7, np.float32))
    yield case("Range", np.float32(0.1), np.float32(300), np.float32(0.7))
    yield case("Cast", normal(500, scale=100, dtype=np.float64), to=10)
    yield case("Cast", normal(500, scale=100), to=2)
    wide = normal(9, 70, dtype=np.float64)
    for op in ("Softmax", "Tanh", "ReduceMean"):
        yield case(op, wide)
    yield case("MatMul", wide, wide.T)
    yield case("MaxPool", wide[None], kernel_shape=[3])


FAMILIES = {
    f"{family.__name__}-{dtype.__name__}": list(family(dtype))
    for family in (functions, sums, products, attention)
    for dtype in (np.float32, np.float16)
} | {"quantised": list(quantised()), "others": list(others()), "old": list(old_forms()), "edges": list(edges())}

# ONNX Runtime 1.24 lacks opset 22's random ops and LpNormalization.
OPSETS = dict.fromkeys(FAMILIES, 23) | {"others": 21, "old": 9}
