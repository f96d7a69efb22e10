"""What a run on the CPU says of float16 must come true on a backend that sums in it."""

import shutil

import gguf
import pytest

LIMIT = 65504
SHORT_RUN = ["-p", "The keeper", "-n", 0]


def hazards(outcome):
    return outcome.report["runs"][0]["headroom"]


@pytest.mark.parametrize("architecture", ["llama", "moe", "gpt-oss", "bert", "mamba"])
@pytest.mark.parametrize("flash", ["on", "off"])
def test_ordinary_values_list_nothing(check, model, architecture, flash):
    outcome = check(model(architecture), "--device", "CPU", "-fa", flash)
    assert hazards(outcome) == []
    assert "headroom" not in outcome.text


def test_hazards_leave_the_verdict_alone(check, model):
    outcome = check(model("llama-large"), "--device", "CPU")
    worst = hazards(outcome)[0]
    assert outcome.status == 0
    assert (worst["op"], worst["kind"], worst["certain"], worst["occurrences"]) == ("MUL_MAT", "sum", True, 8)
    assert f"times the limit   ({worst['name']}, " in outcome.text


def test_a_trace_gives_the_same_list(check, opdiff, model, tmp_path):
    run = [model("llama-large"), "--device", "CPU"]
    opdiff("record", *run, "-o", tmp_path / "large.trace")
    assert hazards(check(tmp_path / "large.trace")) == hazards(check(*run)) != []


def test_underflow(check, model):
    worst = hazards(check(model("llama-small", "f32"), "--device", "CPU"))[0]
    assert (worst["kind"], worst["certain"], worst["name"][:-1]) == ("underflow", True, "ffn_out-")


@pytest.mark.parametrize("weights", ["f16", "q4_k_m"])
def test_a_trained_model_lists_only_its_massive_activation(check, trained, weights):
    found = hazards(check(trained[weights], "--device", "CPU", "-n", 1))
    assert [(h["name"], h["kind"], h["certain"]) for h in found] == [("ffn_out-11", "sum", False)]


@pytest.mark.parametrize(("layer", "share", "overflows"), [(11, 1.05, True), (11, 0.95, False), (20, 1.05, False)])
def test_float16_sums_overflow_where_the_headroom_ends(check, trained, tmp_path, layer, share, overflows):
    """Amplifies one product by a share of the gain that should bring the listed one to the limit."""
    (listed,) = hazards(check(trained["f16"], "--device", "CPU", *SHORT_RUN))
    amplified = tmp_path / "amplified.gguf"
    shutil.copyfile(trained["f16"], amplified)
    (weights,) = (t.data for t in gguf.GGUFReader(amplified, "r+").tensors if t.name == f"blk.{layer}.ffn_down.weight")
    weights *= share * LIMIT / listed["value"]

    predicted = [h["name"] for h in hazards(check(amplified, "--device", "CPU", *SHORT_RUN)) if h["certain"]]
    report = check(amplified, "--device", "Faulty0", *SHORT_RUN, faults="honest-float16-sums").report
    amplified.unlink()
    overflowed = [f["ops"][0]["name"] for f in report["findings"] if f["kind"] == "non-finite"]
    assert predicted == overflowed == ([listed["name"]] if overflows else [])
