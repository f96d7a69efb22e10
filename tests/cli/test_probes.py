"""What the probes add to a finding, beyond its op and kind, and what they say of healthy backends."""

import pytest
from faults import summary

from tools.models import ARCHITECTURES


def test_a_race_has_its_rate(plant):
    outcome = plant("race-lost-partial-sum")
    rate = outcome.report["findings"][0]["rate"]
    assert 0 < rate["failures"] < rate["runs"]
    assert f"in {rate['failures']} of {rate['runs']} equal runs" in outcome.text


def test_a_fusion_fault_passes_op_by_op_and_the_report_says_that_it_was_not_probed(plant):
    outcome = plant("fused-norm-epsilon", "--no-probes")
    assert outcome.status == 0 and outcome.report["runs"][0]["not_probed"] == "--no-probes"
    assert "--no-probes" in outcome.text


def test_a_fused_group_that_rounds_otherwise_is_listed(plant):
    assert list(plant("honest-fused-norm").report["runs"][0]["probes"]["fused_groups"]) == ["RMS_NORM + MUL"]


@pytest.mark.parametrize("fault", ["crash", "segfault"])
@pytest.mark.parametrize("command", ["check", "replay"])
def test_the_other_ops_are_judged_after_a_crash(opdiff, check, model, tmp_path, command, fault):
    subject = model()
    if command == "replay":
        opdiff("record", subject, "-o", subject := tmp_path / "run.trace")
    report = check(subject, "--device", "Faulty0", command=command, faults=f"{fault},swiglu-swapped").report
    crashing = {"crash": "ROPE", "segfault": "SET_ROWS"}[fault]
    assert [summary(finding) for finding in report["findings"]] == [([crashing], "crash"), (["GLU"], "wrong-value")]
    assert report["findings"][1]["occurrences"] == 8
    assert {gap["op"] for gap in report["runs"][0]["not_judged"]} == {crashing}


@pytest.mark.parametrize(
    "fault", ["fused-norm-epsilon", "write-zeros-past-tail", "race-lost-partial-sum", "reorder-late-stores"]
)
def test_a_healthy_trace_finds_hidden_faults(opdiff, check, plant, model, tmp_path, fault):
    opdiff("record", model(), "--device", "Faulty0", "-o", tmp_path / "run.trace", faults="")
    replayed = check(tmp_path / "run.trace", "--device", "Faulty0", command="replay", faults=fault).report
    assert [summary(finding) for finding in replayed["findings"]] == [summary(plant(fault).report["findings"][0])]


def test_a_sweep_reaches_what_the_prompt_missed(check, plant, model):
    assert check(model(), "--device", "Faulty0", faults="matmul-tile-edge").status == 0
    assert "in place of" in plant("matmul-tile-edge").report["findings"][0]["sweep"]


def test_a_sweep_keeps_to_its_time_and_says_how_far_it_got(check, model):
    outcome = check(model(), "--device", "CPU", "--sweep", "--sweep-time", 0.2)
    sweep = outcome.report["runs"][0]["probes"]["sweep"]
    assert outcome.status == 0 and 0 < sweep["ran"] <= sweep["done"] < sweep["cases"]


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_resized_ops_are_valid_and_right_on_the_cpu(check, model, architecture):
    outcome = check(model(architecture), "--device", "CPU", "--tokens", 9, "-n", 1, "--sweep", "--sweep-time", 2)
    assert outcome.status == 0 and outcome.report["runs"][0]["probes"]["sweep"]["ran"] > 0, outcome.text


def test_a_wrong_order_is_found_beside_a_fault_of_the_same_op(check, model):
    report = check(model(), "--device", "Faulty0", faults="reorder-late-stores,set-rows-truncation").report
    expected = [(["SET_ROWS"], "wrong-value"), (["SET_ROWS", "FLASH_ATTN_EXT"], "fusion")]
    assert [summary(finding) for finding in report["findings"]] == expected


def test_a_filter_is_said_to_hide_groups(plant):
    assert (
        "not probed: groups with an op that the filter leaves out" in plant("fused-norm-epsilon", "--ops", "MUL").text
    )


@pytest.mark.parametrize("own_variables", [[], ["GGML_ANY_SWITCH=1"]])
def test_a_program_is_probed_only_if_its_backend_is_set_up_as_opdiffs(check, model, own_variables):
    program = ["env", *own_variables, "llama-bench", "-m", model(), "-p", 8, "-n", 0, "-r", 1, "-dev", "Faulty0"]
    report = check("--", *program, faults="fused-norm-epsilon").report
    assert ("not_probed" in report["runs"][0]) == bool(own_variables)
    assert [finding["kind"] for finding in report["findings"]] == ([] if own_variables else ["fusion"])
