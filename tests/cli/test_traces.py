import random
import signal
import subprocess
import time

import pytest

from tools.paths import OPDIFF, ROOT

FIXTURE = ROOT / "tests" / "fixtures" / "format-1.trace"


@pytest.fixture
def record(opdiff, tmp_path):
    def run(*arguments, status=0, **keywords):
        outcome = opdiff("record", "-o", tmp_path / "run.trace", *arguments, **keywords)
        assert outcome.status == status, outcome.text + outcome.errors
        return tmp_path / "run.trace"

    return run


@pytest.mark.parametrize("architecture", ["llama", "gpt-oss", "mamba2", "qwen3next"])
def test_a_trace_is_judged_as_its_run_was_and_replays(record, check, model, architecture):
    options = [model(architecture), "--tokens", 8, "--device", "CPU"]
    live = check(*options).report
    trace = record(*options)
    assert check(trace).report["runs"][0]["arithmetic"] == live["runs"][0]["arithmetic"]
    for device in ("CPU", "Vulkan0"):
        # This model meets a real bug of test_backend_bugs.py.
        switches = {"GGML_VK_DISABLE_GRAPH_OPTIMIZE": "1"} if architecture == "qwen3next" else {}
        report = check(trace, "--device", device, command="replay", environment=switches).report
        assert report["findings"] == []
        assert [run["coverage"]["ops"] for run in report["runs"]] == [live["coverage"]["ops"]] * 2
        assert {gap["reason"] for run in report["runs"] for gap in run["not_judged"]} <= {
            "the device does not support it"
        }
        assert report["verdict"] == "pass" or device != "CPU"


def test_a_recorded_fault_needs_no_device_and_a_healthy_trace_finds_one(record, check, model):
    faulty = record(model(), "--device", "Faulty0", faults="rope-base")
    assert [(f["device"], f["ops"][0]["op"]) for f in check(faulty).report["findings"]] == [("Faulty0", "ROPE")]
    assert check(faulty, "--device", "CPU", command="replay").status == 0
    findings = check(record(model()), "--device", "Faulty0", command="replay", faults="rope-base").report["findings"]
    assert [(f["ops"][0]["op"], f["occurrences"]) for f in findings] == [("ROPE", 16)]


def test_a_crash_is_recorded_with_its_inputs(record, check, model):
    trace = record(model(), "--device", "Faulty0", faults="crash", status=1)
    for outcome in (check(trace), check(trace, "--device", "Faulty0", command="replay", faults="crash")):
        assert [(f["kind"], f["ops"][0]["op"]) for f in outcome.report["findings"]] == [("crash", "ROPE")]


def test_ops_that_a_device_lacks_are_listed(record, check, model):
    outcome = check(record(model()), "--device", "BLAS", command="replay")
    assert outcome.status == 3 and outcome.report["coverage"]["judged"] > 0
    assert "because the device does not support it" in outcome.text


def test_filters_and_show(record, opdiff, check, model):
    trace = record(model(), "--steps", "0,2-", "--ops", "rope", "--names", "Q*")
    listing = opdiff("show", trace).text
    assert [line for line in listing.splitlines() if line.startswith("step")] == ["step 0", "step 2", "step 3"]
    assert listing.count("ROPE") == listing.count("rms ") == 6
    assert "only --steps 0,2- --ops rope" in check(trace).text
    assert check(trace, "--ops", "ADD").status == 3


def test_format_1_opens_whole(check):
    assert check(FIXTURE).report["coverage"] == {"ops": 12, "judged": 12, "right": 12}
    assert check(FIXTURE, "--device", "CPU", command="replay").status == 0


def test_format_1_opens_whole_with_onnx_nodes(check):
    trace = FIXTURE.with_name("format-1-onnx.trace")
    assert check(trace).report["coverage"] == {"ops": 2, "judged": 2, "right": 2}
    assert check(trace, command="replay").report["findings"][0]["passes"] == ["Pad_Fusion"]


def test_a_cut_trace_keeps_its_whole_records(check, tmp_path):
    whole = FIXTURE.read_bytes()
    counts = []
    for size in sorted([1, 8, 31, 32, 40, len(whole) - 1, *random.Random(0).sample(range(1, len(whole)), 30)]):
        (tmp_path / "cut.trace").write_bytes(whole[:size])
        outcome = check(tmp_path / "cut.trace")
        assert outcome.status == 3 and "incomplete" in outcome.text, size
        counts.append(outcome.report["coverage"]["right"])
    assert counts == sorted(counts) and (counts[0], counts[-1]) == (0, 12)


@pytest.mark.parametrize("name", ["format-1.trace", "format-1-onnx.trace"])
def test_a_flipped_byte_is_damage(check, tmp_path, name):
    whole = FIXTURE.with_name(name).read_bytes()
    for place in [*range(0, 72, 4), len(whole) - 1, *random.Random(0).sample(range(len(whole)), 40)]:
        (tmp_path / "bad.trace").write_bytes(whole[:place] + bytes([whole[place] ^ 16]) + whole[place + 1 :])
        outcome = check(tmp_path / "bad.trace")
        assert outcome.status == 2 and "bad.trace: is damaged" in outcome.errors, place


def test_a_killed_recording_opens(check, model, tmp_path):
    trace = tmp_path / "killed.trace"
    with subprocess.Popen([OPDIFF, "record", model(), "-n", "4000", "--ops", "ADD", "-o", trace]) as recorder:
        while recorder.poll() is None and not (trace.exists() and trace.stat().st_size > 1e6):
            time.sleep(0.01)
        recorder.send_signal(signal.SIGKILL)
    outcome = check(trace)
    assert outcome.status == 3 and "incomplete" in outcome.text and outcome.report["coverage"]["right"] > 0


def test_a_full_disk(opdiff, model):
    outcome = opdiff("record", model(), "-o", "/dev/full")
    assert (outcome.status, outcome.errors) == (2, "opdiff: /dev/full: No space left on device\n")


@pytest.mark.parametrize("flash_attention", ["on", "off"])
def test_weights_and_cache_are_not_stored_for_each_step(record, check, model, flash_attention):
    def size(steps, *filters):
        return record(model(), "--tokens", 4, "-fa", flash_attention, "-n", steps, *filters).stat().st_size

    assert size(2) - size(1) < model().stat().st_size / 20
    cache_bytes = 2 * 2 * 256 * 128 * 2
    assert size(100, "--ops", "SET_ROWS") < 10 * cache_bytes
    assert check(record(model(), "--tokens", 4, "-fa", flash_attention, "-n", 100)).status == 0


def test_a_long_command_line_fits(record, check, model):
    program = ["env", "LONG=" + "x" * 50_000, "llama-bench", "-m", model(), "-p", 2, "-n", 0, "-r", 1]
    assert check(record("--", *program)).status == 0


def test_a_run_with_no_op_costs_no_older_trace(record, model):
    before = record(model()).read_bytes()
    assert record("--", "llama-bench", "-m", "missing.gguf", status=3).read_bytes() == before


def test_indices_that_a_stray_write_spoilt_bring_no_blame(record, check, model):
    program = ["llama-bench", "-m", model(), "-dev", "Faulty0", "-p", 5, "-n", 0, "-r", 1, "-t", 1, "--no-warmup"]
    trace = record("--", *program, faults="write-tile-past-tail", status=1)
    recorded = check(trace)
    assert [finding["kind"] for finding in recorded.report["findings"]] == ["stray-write"], recorded.text
    assert "stopped early" in recorded.text
    replayed = check(trace, "--device", "CPU", command="replay")
    assert replayed.status == 3 and "out of range" in replayed.text, replayed.text
