"""Every bug of tests/faulty_backend must be pinned on its own ops, under default settings."""

from collections import Counter

import pytest
from faults import BUGS, FAULTS, HONEST, expected_summary, summary


@pytest.mark.parametrize("name", BUGS)
def test_the_only_finding_names_the_ops(plant, name):
    outcome = plant(name)
    assert (outcome.status, outcome.report["verdict"]) == (1, "fail")
    found = [(summary(finding), finding["device"]) for finding in outcome.report["findings"]]
    assert found == [(expected_summary(name), "Faulty0")], outcome.text


def test_each_kind_from_the_field_has_two_forms():
    forms = Counter(fault["field_kind"] for fault in FAULTS.values() if fault["field_kind"] and fault["kind"] != "none")
    assert len(forms) == 10 and min(forms.values()) >= 2


@pytest.mark.parametrize("name", HONEST)
def test_honest_variants_pass(plant, name):
    assert plant(name).status == 0, plant(name).text


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("matmul-gain", "a constant gain of 1.003 (+0.3%)"),
        ("matmul-tail-tile", "rows 32..39 (the last partial tile)"),
        ("matmul-tail-tile", "every wrong value is 0"),
        ("matmul-stale-tail", "stale"),
        ("matmul-one-element", "in a single element"),
        ("rms-norm-epsilon", "each row is off by a gain of its own"),
        ("rope-decode-position", "decode steps only"),
        ("set-rows-truncation", "cut toward 0 instead of rounded to the nearest f16"),
        ("swiglu-nan", "every wrong value is NaN"),
        ("crash", "planted crash"),
    ],
)
def test_diagnosis(plant, name, words):
    assert words in plant(name, "--tokens", 40).text


def test_the_worst_element_has_its_expected_value(plant):
    worst = plant("matmul-gain").report["findings"][0]["worst"]
    assert worst["actual"] / worst["expected"] == pytest.approx(1.003, abs=1e-5)
    assert 0 < worst["tolerance"] < abs(worst["actual"] - worst["expected"])


def test_checksums_change_no_report(plant):
    screened, exhaustive = (plant("matmul-one-element", *options).report for options in ([], ["--exhaustive"]))
    assert screened["runs"] == exhaustive["runs"]
    assert screened["findings"][0]["worst"] == exhaustive["findings"][0]["worst"]


def test_checking_goes_on_and_repeats_fold(check, model):
    report = check(model(), "--device", "Faulty0", faults="swiglu-swapped,rope-base").report
    assert [(f["ops"][0]["op"], f["occurrences"]) for f in report["findings"]] == [("ROPE", 16), ("GLU", 8)]
    assert report["coverage"]["judged"] == report["coverage"]["ops"] == report["coverage"]["right"] + 24


@pytest.mark.parametrize("faults", ["", "honest-float16-sums"])
def test_honest_arithmetic_passes(check, model, faults):
    outcome = check(model(), "--device", "Faulty0", faults=faults)
    assert outcome.status == 0
    assert ("float16 sums: MUL_MAT" in outcome.text) == bool(faults)


@pytest.mark.parametrize("name", ["matmul-gain", "matmul-one-element", "rms-norm-epsilon", "attention-scale"])
def test_subtle_bugs_in_a_trained_model(check, trained, name):
    weights = trained["q4_k_m" if FAULTS[name]["type"] == "q4_k_m" else "f16"]
    findings = check(weights, "--device", "Faulty0", "-n", 1, faults=name).report["findings"]
    assert [finding["ops"][0]["op"] for finding in findings] == [FAULTS[name]["op"]]
