"""Healthy ONNX models, and the commands around `check`."""

import json

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from tools.bench_onnx import measure
from tools.onnx_models import Builder, fetch_minilm, fetch_piper, fetch_resnet
from tools.onnx_models.builder import save
from tools.paths import MODELS, OPDIFF


def assert_passes(outcome):
    assert outcome.status == 0, outcome.text + outcome.errors
    assert outcome.report["coverage"]["right"] == outcome.report["coverage"]["ops"] > 0
    return outcome.report["runs"][-1]


@pytest.mark.parametrize("precision", ["float", "float16", "quantised"])
def test_minilm(check, precision):
    path = fetch_minilm(MODELS, precision)
    run = assert_passes(check(path))
    assert run["coverage"]["ops"] == len(onnx.load(path).graph.node)
    assert run["optimised"]["groups"] > 50


def test_resnet(check):
    assert assert_passes(check(fetch_resnet(MODELS, 18)))["optimised"]["groups"] >= 17


def test_piper_which_draws_random_numbers(check):
    run = assert_passes(check(fetch_piper(), "--shape", "phonemes=12"))
    assert run["optimised"]["outputs"] in ("identical", "within-rounding")


def test_rounding_that_a_quantised_network_amplifies_is_no_fault(check, tmp_path):
    random = np.random.default_rng(0)
    b = Builder()

    def through_codes(x):
        return b.DequantizeLinear(b.QuantizeLinear(x, 0.031, np.uint8(128)), 0.031, np.uint8(128))

    x = through_codes(b.declare("x", np.float32, [1, 16, 12, 12]))
    for _ in range(12):
        weights = b.DequantizeLinear(random.integers(-60, 60, (16, 16, 3, 3), dtype=np.int8), 0.0021, np.int8(0))
        y = through_codes(b.Conv(x, weights, random.normal(size=16).astype(np.float32) / 9, pads=[1] * 4))
        x = through_codes(b.AveragePool(through_codes(b.Add(x, y)), kernel_shape=[2, 2], pads=[0, 0, 1, 1]))
    assert_passes(check(b.save(tmp_path / "model.onnx", through_codes(b.Softmax(x)))))


@pytest.fixture
def looped(tmp_path):
    """A Loop of three steps with an If in it, after a function of the model's own: 3 + 3 * 4 ops."""
    b = Builder()
    body = Builder(parent=b)
    step = body.declare("step", np.int64, [])
    goes_on = body.Identity(body.declare("goes_on", np.bool_, []))
    state = body.declare("state", np.float32, [4, 8])
    branches = {}
    for name, op in (("then_branch", "Tanh"), ("else_branch", "Erf")):
        branch = Builder(parent=b)
        branches[name] = branch.graph(*branch.node(op, state))
    chosen = body.If(body.Less(step, 1), **branches)
    graph = body.graph(goes_on, body.MatMul(chosen, np.random.default_rng(0).normal(size=(8, 8)).astype(np.float32)))
    model = b.model(b.Loop(3, np.True_, b.Swish(b.Neg(b.declare("x", np.float32, [4, 8])), domain="own"), body=graph))
    nodes = [helper.make_node("Sigmoid", ["a"], ["s"]), helper.make_node("Mul", ["a", "s"], ["y"])]
    model.functions.append(helper.make_function("own", "Swish", ["a"], ["y"], nodes, model.opset_import))
    model.opset_import.append(helper.make_opsetid("own", 1))
    return save(model, tmp_path / "looped.onnx")


@pytest.mark.parametrize("device", ["ort:cpu", "builtin"])
def test_bodies_and_functions(check, looped, device):
    assert assert_passes(check(looped, "--device", device))["ops_by_backend"] == {device: 15}


def test_a_sequence_that_starts_empty(check, tmp_path):
    b = Builder()
    items = b.SequenceInsert(b.SequenceEmpty(dtype=TensorProto.INT32), b.declare("x", np.int32, [2, 3]))
    assert_passes(check(b.save(tmp_path / "model.onnx", b.ConcatFromSequence(items, axis=0))))


def test_a_type_that_the_c_api_numbers_otherwise_is_not_judged(check, tmp_path):
    b = Builder(25)
    codes = b.Cast(b.declare("x", np.float32, [8]), to=TensorProto.INT2)
    outcome = check(b.save(tmp_path / "model.onnx", codes))
    assert outcome.status == 3 and "no fixed number" in outcome.text


def test_a_group_is_fused_as_it_is_in_the_model(check, tmp_path):
    """FastGeluFusion leaves a graph's output alone."""
    b = Builder()
    x = b.Relu(b.declare("x", np.float32, [1, 16, 64]))
    inner = b.Mul(b.Add(x, b.Mul(b.Pow(x, 3.0), 0.044715)), 0.7978845608)
    y = b.Neg(b.Mul(b.Mul(x, 0.5), b.Add(b.Tanh(inner), 1.0)))
    optimised = assert_passes(check(b.save(tmp_path / "model.onnx", y)))["optimised"]
    assert (optimised["groups"], optimised["outputs"]) == (1, "identical")


def test_record_check_replay_and_show(opdiff, check, looped, tmp_path):
    trace = tmp_path / "run.trace"
    assert opdiff("record", looped, "-o", trace).status == 0
    looped.unlink()
    assert assert_passes(check(trace))["coverage"]["ops"] == 15
    assert assert_passes(check(trace, command="replay"))["optimised"]["groups"] > 0
    assert_passes(check(trace, "--device", "builtin", "--ops", "matmul", command="replay"))
    assert opdiff("show", trace).text.count("f32[4,8], f32[8,8] -> f32[4,8]") == 3


def test_a_trace_of_the_outputs_judges_nothing(opdiff, check, looped, tmp_path):
    trace = tmp_path / "run.trace"
    assert "1 op" in opdiff("record", looped, "-o", trace, "--outputs-only").text
    assert "f32[4,8]   min" in opdiff("show", trace).text
    for command in ("check", "replay"):
        outcome = check(trace, command=command)
        assert (outcome.status, outcome.report["coverage"]["judged"]) == (3, 0)


def test_drift_from_builtin(check, looped):
    drift = assert_passes(check(looped, "--against", "builtin"))["drift"]
    assert drift["unmatched_ops"] == 0
    assert 0 < max(tensor["nmse"] for tensor in drift["tensors"]) < 1e-10


def test_show_a_model(opdiff, looped):
    assert '"x" f32[4,8]' in opdiff("show", looped).text
    assert "1 node: MatMul x1" in opdiff("show", looped, "MatMul*").text


def test_external_data_is_no_output(check, opdiff, tmp_path):
    b = Builder()
    model = b.model(b.MatMul(b.declare("x", np.float32, [2, 64]), np.ones((64, 64), np.float32)))
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, location="weights")
    assert_passes(check(tmp_path / "model.onnx"))
    assert "is an input" in opdiff("record", tmp_path / "model.onnx", "-o", tmp_path / "weights").errors


def test_memory_follows_the_largest_node(tmp_path):
    b = Builder()
    x = b.declare("x", np.float32, [4, 1024])
    for _ in range(64):
        x = b.MatMul(x, np.eye(1024, dtype=np.float32))
    path = tmp_path / "model.onnx"
    onnx.save(b.model(x), path, save_as_external_data=True, location="weights")
    assert (
        measure([[OPDIFF, "check", path, "--no-probes"]]).megabytes < 0.7 * (tmp_path / "weights").stat().st_size / 1e6
    )


def test_devices(opdiff):
    names = [device["name"] for device in json.loads(opdiff("devices", "--json", "-").text)["devices"]]
    assert {"ort:cpu", "builtin"} <= set(names)


@pytest.mark.parametrize(
    "options, message",
    [
        (["--device", "ort:cuda"], 'has no provider "cuda"'),
        (["--device", "Vulkan0"], "no device for ONNX"),
        (["--provider-option", "device_id=1"], "takes no provider options"),
        (["--ort-library", __file__], "cannot be loaded"),
        (["-p", "Hello"], "--prompt is not for ONNX"),
        (["--anonymise"], "--anonymise is not for ONNX"),
    ],
)
def test_bad_options(check, looped, options, message):
    outcome = check(looped, *options)
    assert outcome.status == 2 and message in outcome.errors


def test_a_model_that_onnx_runtime_refuses(check, tmp_path):
    b = Builder()
    path = b.save(tmp_path / "model.onnx", b.Sqrt(b.Cast(b.declare("x", np.float32, [2]), to=TensorProto.BOOL)))
    outcome = check(path)
    assert outcome.status == 2 and f"{path}: ONNX Runtime 1.24.2 cannot load it" in outcome.errors
