"""Every bug of tests/faulty_backend that a single op shows must be pinned on its own op, under default settings."""

import ctypes
import json

import pytest

from tools.paths import FAULTY_BACKEND


def fault_table():
    table = ctypes.CDLL(FAULTY_BACKEND).opdiff_fault_table
    table.restype = ctypes.c_char_p
    return {fault["name"]: fault for fault in json.loads(table())}


FAULTS = {name: fault for name, fault in fault_table().items() if not fault["hidden"]}


@pytest.fixture
def plant(check, model):
    def run(name, *options):
        fault = FAULTS[name]
        subject = model(fault["model"], fault["type"])
        limit = ["--timeout", 3] if fault["kind"] == "hang" else []
        return check(subject, "--device", "Faulty0", *fault["options"], *limit, *options, faults=name)

    return run


@pytest.mark.parametrize("name", [name for name, fault in FAULTS.items() if fault["kind"] != "none"])
def test_the_only_finding_names_the_op(plant, name):
    outcome = plant(name)
    assert (outcome.status, outcome.report["verdict"]) == (1, "fail")
    found = [(f["ops"][0]["op"], f["kind"], f["device"]) for f in outcome.report["findings"]]
    assert found == [(FAULTS[name]["op"], FAULTS[name]["kind"], "Faulty0")], outcome.text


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
