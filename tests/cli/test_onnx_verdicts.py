"""Models on which a verdict about the whole graph could go wrong."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from tools.onnx_models import Builder
from tools.onnx_models.builder import save


@pytest.fixture
def check_built(check, tmp_path):
    def run(b, *outputs, functions=()):
        path = b.save(tmp_path / "model.onnx", *outputs)
        model = onnx.load(path)
        model.functions.extend(functions)
        model.opset_import.append(helper.make_opsetid("own", 1))
        return check(save(model, path), "--inputs", path.with_suffix(".npz"))

    return run


def noise():
    nodes = [helper.make_node("RandomUniformLike", ["a"], ["y"])]
    return helper.make_function("own", "Noise", ["a"], ["y"], nodes, [helper.make_opsetid("", 17)])


def test_float16_steps_that_the_optimiser_keeps_in_float32(check_built):
    b = Builder()
    x = b.input("x", (5e-5 * np.random.default_rng(0).normal(size=(2, 256))).astype(np.float16))
    outcome = check_built(b, b.Sqrt(b.ReduceSum(b.Mul(x, x), [-1])))
    assert outcome.status == 0, outcome.text


@pytest.mark.parametrize("is_dropped", [True, False])
def test_nan_is_a_fault_only_if_it_is_used(check_built, is_dropped):
    b = Builder()
    x = b.input("x", np.linspace(-1, 1, 8, dtype=np.float32))
    y = (
        b.Where(b.Greater(x, 0.0), b.Log(x), 0.0)
        if is_dropped
        else b.Cast(b.Greater(b.Log(x), 0.0), to=TensorProto.FLOAT)
    )
    assert [finding["cause"] for finding in check_built(b, y).report["findings"]] == ([] if is_dropped else ["model"])


@pytest.mark.parametrize("bystander", ["Det", "Noise"])
def test_an_unjudged_branch_hides_no_fault_of_another(check_built, bystander):
    b = Builder()
    x = b.input("x", np.full((1, 2, 5, 5), -1, np.float32))
    pads = b.constant([0, 0, 1, 1] * 2)
    branches = {}
    for name, mode in (("then_branch", "constant"), ("else_branch", "edge")):
        branch = Builder(parent=b)
        branches[name] = branch.graph(branch.Pad(x, pads, mode=mode))
    y = b.MaxPool(b.If(np.True_, **branches), kernel_shape=[3, 3])
    other = b.Det(x) if bystander == "Det" else b.Noise(x, domain="own")
    assert [finding["passes"] for finding in check_built(b, y, other, functions=[noise()]).report["findings"]] == [
        ["Pad_Fusion"]
    ]


def test_draws_in_a_function_are_no_pass(check_built):
    b = Builder()
    outcome = check_built(b, b.Noise(b.input("x", np.zeros(500, np.float32)), domain="own"), functions=[noise()])
    assert outcome.status == 3 and "random draws in a body" in outcome.text


def test_a_run_that_ends_early_claims_no_comparison(check_built):
    b = Builder()
    outcome = check_built(b, b.Div(b.input("x", [1, 2]), b.input("zero", [1, 0])))
    assert outcome.status != 0 and outcome.report["runs"][0]["optimised"]["outputs"] == "not-compared"
