import statistics
import subprocess
from pathlib import Path

import pytest
from faults import BUGS, FAULTS, expected_summary, summary, time_limit
from gguf import GGUFReader

from tools.paths import ROOT, faulty_environment


def first_finding(outcome):
    return outcome.report["findings"][0]


def assert_reproduces(check, finding, name):
    assert finding["reproducer_details"]["confirmed"], finding["reproducer_details"]
    replay = [finding["reproducer"], "--device", "Faulty0", *time_limit(name)]
    assert summary(first_finding(check(*replay, command="replay", faults=name))) == expected_summary(name)
    healthy = check(*replay, command="replay", faults="")
    assert healthy.status == 0, healthy.text


@pytest.mark.parametrize("name", BUGS)
def test_it_fails_on_the_faulty_backend_and_passes_on_the_healthy_one(plant, check, name):
    assert_reproduces(check, first_finding(plant(name)), name)


def test_the_median_one_is_small(plant):
    sizes = [Path(first_finding(plant(name))["reproducer"]).stat().st_size for name in BUGS]
    assert statistics.median(sizes) < 10_000


def test_a_recorded_fault_is_cut_out_with_no_device_and_shrunk_by_a_replay(opdiff, check, model, tmp_path):
    opdiff("record", model(), "--device", "Faulty0", "-o", tmp_path / "run.trace", faults="matmul-gain-f16")
    whole = first_finding(check(tmp_path / "run.trace"))
    assert not whole["reproducer_details"]["confirmed"]
    small = first_finding(check(whole["reproducer"], "--device", "Faulty0", command="replay", faults="matmul-gain-f16"))
    assert small["reproducer"] != whole["reproducer"]
    assert small["reproducer_details"]["bytes"] < whole["reproducer_details"]["bytes"] / 10


def one_of_each_kind():
    return list({FAULTS[name]["kind"]: name for name in reversed(BUGS)}.values())


@pytest.mark.parametrize("name", [*one_of_each_kind(), "rope-base", "attention-scale", "set-rows-last-row"])
def test_an_anonymous_one_still_reproduces(plant, check, name):
    finding = first_finding(plant(name, "--anonymise"))
    assert finding["reproducer_details"]["anonymous"], finding["reproducer_details"]
    assert_reproduces(check, finding, name)


def test_an_anonymous_one_holds_no_weights_or_names(plant, model):
    subject = model("llama", "q4_k_m")
    weights = subject.read_bytes()[GGUFReader(subject).data_offset :]

    def leaks(*options):
        finding = first_finding(plant("matmul-gain", *options))
        trace = Path(finding["reproducer"]).read_bytes()
        words = (trace[start : start + 8] for start in range(0, len(trace), 8))
        has_weights = any(len(set(word)) > 5 and word in weights for word in words)
        return has_weights, finding["ops"][0]["name"].encode() in trace, subject.name.encode() in trace

    assert leaks() == (True, True, True)
    assert leaks("--anonymise") == (False, False, False)


@pytest.mark.parametrize(
    "name", [name for name in one_of_each_kind() if FAULTS[name]["kind"] != "hang"] + ["set-rows-last-row"]
)
def test_the_standalone_program(plant, tmp_path, name):
    source = first_finding(plant(name, "--cpp"))["reproducer_details"]["program"]
    prefix = ROOT / ".env"
    flags = ["-std=c++17", "-Wall", "-Werror", f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib"]
    subprocess.run([prefix / "bin/g++", source, *flags, "-lggml", "-lggml-base", "-o", tmp_path / "case"], check=True)

    def status(faults):
        return subprocess.run(tmp_path / "case", env=faulty_environment(faults) | {"GGML_NO_BACKTRACE": "1"}).returncode

    assert status("") == 0
    assert status(name) == (-6 if name == "crash" else 1)


def test_a_folder_that_cannot_be_written_costs_no_finding(opdiff, model, tmp_path):
    (tmp_path / "file").touch()
    outcome = opdiff("check", model(), "--device", "Faulty0", "--out", tmp_path / "file" / "out", faults="rope-base")
    assert outcome.status == 1 and "computes ROPE wrongly" in outcome.text and "no reproducer: " in outcome.text


@pytest.mark.parametrize("name", [name for name in one_of_each_kind() if name != "hang"])
def test_with_no_device_it_is_never_a_pass(plant, check, name):
    needs_device = FAULTS[name]["kind"] in ("fusion", "stray-write")
    assert check(first_finding(plant(name))["reproducer"]).status == (3 if needs_device else 1)
