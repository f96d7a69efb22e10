"""ONNX Runtime's own bugs, and planted ones."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto
from onnx_bugs import BUGS, FIXTURES, VARIATIONS, add_fixture

from tools.onnx_models import Builder, add_resnet, resnet_weights
from tools.paths import FAULTY_ONNXRUNTIME, ROOT

OLDER_LIBRARY = (
    "build/environments/onnxruntime-1.20/lib/python3.12/site-packages/onnxruntime/capi/libonnxruntime.so.1.20.1"
)


def only_finding(outcome):
    assert outcome.status == 1, outcome.text + outcome.errors
    assert len(outcome.report["findings"]) == 1, outcome.text
    return outcome.report["findings"][0]


def assert_names(outcome, bug):
    finding = only_finding(outcome)
    assert (finding["kind"], sorted(op["op"] for op in finding["ops"])) == (bug.kind, sorted(bug.ops)), outcome.text
    assert finding.get("passes") == bug.passes
    assert finding["reproducer_details"]["confirmed"], outcome.text
    return finding


@pytest.fixture(scope="module")
def bury(tmp_path_factory):
    weights = resnet_weights(18)
    path = tmp_path_factory.mktemp("buried") / "model.onnx"

    def save(midway, opset=17):
        b = Builder(opset)
        image = b.input("image", np.random.default_rng(0).normal(size=(1, 3, 64, 64)).astype(np.float32))
        b.save(path, add_resnet(b, image, weights, lambda x: midway(b, x)))
        return path, "--inputs", path.with_suffix(".npz")

    return save


@pytest.mark.parametrize("name", BUGS)
def test_bug_alone(check, name):
    finding = assert_names(check(FIXTURES / name / "model.onnx", "--inputs", FIXTURES / name), BUGS[name])
    onnx.checker.check_model(finding["reproducer_details"]["model"])
    assert check(finding["reproducer"], "--device", "builtin", command="replay").status == 0


@pytest.mark.parametrize("name", BUGS)
def test_bug_that_barely_reaches_a_resnets_output(check, bury, name):
    def midway(b, x):
        values = b.Cast(add_fixture(b, name), to=TensorProto.FLOAT)
        finite = b.Where(b.IsNaN(values), 0.0, b.Clip(values, -1.0, 1.0))
        return b.Add(x, b.Mul(b.ReduceSum(finite, keepdims=0), 1e-6))

    opset = onnx.load(FIXTURES / name / "model.onnx").opset_import[0].version
    finding = assert_names(check(*bury(midway, opset)), BUGS[name])
    assert all(op["name"].startswith("bug/") for op in finding["ops"])


@pytest.mark.parametrize("variation", VARIATIONS, ids=lambda variation: variation.__name__)
def test_bug_on_a_resnets_activations(check, bury, variation):
    assert_names(check(*bury(variation)), BUGS[VARIATIONS[variation]])


def test_saturation_is_found_where_the_processor_has_it(check):
    case = FIXTURES / "matmulinteger_u8s8_saturation"
    outcome = check(case / "model.onnx", "--inputs", case)
    processor = Path("/proc/cpuinfo").read_text()
    saturates = "avx2" in processor and "vnni" not in processor
    assert [f["ops"][0]["op"] for f in outcome.report["findings"]] == ["MatMulInteger"] * saturates
    assert outcome.status == saturates


def test_a_lower_level_has_no_such_bug(check):
    case = FIXTURES / "rmsnorm_fusion_eps_first"
    assert check(case / "model.onnx", "--inputs", case, "--opt-level", "basic").status == 0


@pytest.fixture
def planted(check, tmp_path):
    def run(fault, *options, command="check"):
        b = Builder()
        y = b.Cos(b.Neg(b.Erf(b.Abs(b.Tanh(b.Sin(b.declare("x", np.float32, [4, 8])))))))
        path = b.save(tmp_path / "model.onnx", y)
        return check(path, "--ort-library", FAULTY_ONNXRUNTIME, *options, environment={"OPDIFF_FAULTS": fault})

    return run


@pytest.mark.parametrize("fault, kind", [("abort", "crash"), ("hang", "hang"), ("gain", "wrong-value")])
def test_a_kernel_that_stops_or_errs(planted, fault, kind):
    outcome = planted(f"{fault} Erf", "--timeout", 1.5 if fault == "hang" else 60)
    finding = only_finding(outcome)
    assert (finding["kind"], [op["op"] for op in finding["ops"]]) == (kind, ["Erf"])
    assert finding["reproducer_details"]["confirmed"]
    assert outcome.report["coverage"]["right"] == 5
    assert ("a planted assertion failed" in outcome.text) == (fault == "abort")


@pytest.mark.parametrize("fault, kind", [("abort", "crash"), ("gain", "fusion")])
def test_a_fault_that_only_the_whole_model_shows(planted, fault, kind):
    finding = only_finding(planted(f"{fault} Tanh Erf"))
    assert (finding["kind"], [op["op"] for op in finding["ops"]]) == (kind, ["Tanh", "Erf"])
    assert (finding["passes"], finding["shows_unoptimised"]) == ([], True)


@pytest.mark.other_environments
def test_onnx_runtime_1_20(check, bury, opdiff):
    older = ["--ort-library", ROOT / OLDER_LIBRARY]
    healthy = bury(lambda b, x: x)
    outcome = check(*healthy, *older)
    assert (outcome.status, outcome.report["runs"][0]["library"]) == (0, "ONNX Runtime 1.20.1")
    for name in ("pad_maxpool_fusion", "div_mul_fusion_int", "rmsnorm_fusion_eps_first"):
        assert_names(check(FIXTURES / name / "model.onnx", "--inputs", FIXTURES / name, *older), BUGS[name])

    # This provider has no kernel of its own.
    assert "ort:azure" in opdiff("devices", *older).text
    outcome = check(*healthy, *older, "--device", "ort:azure")
    assert (outcome.status, list(outcome.report["runs"][0]["ops_by_backend"])) == (3, ["ort:cpu"])
    assert "fell back to the CPU" in outcome.text
