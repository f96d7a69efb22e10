"""`check -- PROGRAM` and `record -- PROGRAM`, on the programs in tests/programs and on llama.cpp's own."""

import json
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tools.paths import BIN, OPDIFF, ROOT

PROGRAM = BIN / "opdiff_test_program"
HOOKED = BIN / "opdiff_hooked_program"
THROUGH_CTYPES = ROOT / "tests/programs/through_ctypes.py"
PREFIX = Path(sys.prefix)
OPS_IN_GRAPH = 4
GRAPHS_BY_ENTRY = {"backend": 1, "backend-async": 1, "scheduler": 2, "scheduler-async": 2}
GRAPHS_BY_CPU_ENTRY = {"plan": 1, "cpu-plan": 1, "context": 1}


def script(text):
    return ["sh", "-c", text.replace("PROGRAM", shlex.quote(str(PROGRAM)))]


def unwatched_output(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def assert_passes(outcome, ops):
    assert outcome.status == 0, outcome.text + outcome.errors
    assert outcome.report["coverage"]["judged"] == ops


def assert_inconclusive(outcome, words):
    assert (outcome.status, outcome.report["findings"]) == (3, []), outcome.text + outcome.errors
    assert words in " ".join(outcome.text.split())


def blamed(outcome):
    assert outcome.status == 1, outcome.text + outcome.errors
    return [(finding["kind"], finding["ops"][0]["op"]) for finding in outcome.report["findings"]]


@pytest.mark.parametrize(("entry", "graphs"), (GRAPHS_BY_ENTRY | GRAPHS_BY_CPU_ENTRY).items())
def test_every_way_to_compute_is_watched_once_and_keeps_its_result(check, entry, graphs):
    outcome = check("--", PROGRAM, "CPU", entry)
    assert_passes(outcome, graphs * OPS_IN_GRAPH)
    assert outcome.text.startswith(unwatched_output(PROGRAM, "CPU", entry))


@pytest.mark.parametrize("entry", GRAPHS_BY_ENTRY)
def test_planted_bug_is_found(check, entry):
    outcome = check("--", PROGRAM, "Faulty0", entry, faults="rms-norm-count")
    assert blamed(outcome) == [("wrong-value", "RMS_NORM")]
    assert outcome.report["findings"][0]["device"] == "Faulty0"
    assert outcome.report["coverage"]["ops"] == GRAPHS_BY_ENTRY[entry] * OPS_IN_GRAPH


def test_own_eval_callback_sees_the_same_and_may_change_a_result(check):
    outcome = check("--", PROGRAM, "CPU", "callback", "scheduler")
    assert_passes(outcome, 4 * OPS_IN_GRAPH)
    assert outcome.text.startswith(unwatched_output(PROGRAM, "CPU", "callback", "scheduler"))


@pytest.mark.parametrize(("action", "graphs"), [("graph-in-callback", 4), ("threads", 20), ("fork", 2)])
def test_graphs_from_everywhere_are_judged(check, action, graphs):
    assert_passes(check("--", PROGRAM, "CPU", "context", action), (1 + graphs) * OPS_IN_GRAPH)


def test_own_eval_callback_may_stop_a_graph(check):
    assert_passes(check("--", PROGRAM, "CPU", "stop-early"), 2)


def test_script_with_parallel_and_background_programs(check):
    command = script("PROGRAM CPU backend & PROGRAM CPU backend; (sleep 0.5; PROGRAM CPU backend) &")
    assert_passes(check("--", *command), 3 * OPS_IN_GRAPH)


def test_op_that_the_program_calls_off_is_dropped(check):
    outcome = check("--", PROGRAM, "CPU", "call-off", "backend")
    assert_passes(outcome, OPS_IN_GRAPH)
    assert "aborted" in outcome.text


@pytest.mark.parametrize(
    "entry", ["ggml_backend_graph_compute", "ggml_backend_graph_compute_async", "ggml_graph_compute_with_ctx"]
)
def test_ggml_loaded_by_python(check, entry):
    outcome = check("--", sys.executable, THROUGH_CTYPES, entry, PREFIX / "lib")
    assert_passes(outcome, 2)
    assert outcome.text.startswith("49.0\n")


@pytest.mark.parametrize("wrapper", [[], ["env", "-u", "LD_PRELOAD"]])
def test_hook_needs_no_preloading_and_does_not_clash_with_it(check, wrapper):
    assert_passes(check("--", *wrapper, HOOKED, "CPU"), OPS_IN_GRAPH)
    assert blamed(check("--", *wrapper, HOOKED, "Faulty0", faults="rms-norm-count")) == [("wrong-value", "RMS_NORM")]
    unwatched_output(HOOKED, "CPU")


@pytest.mark.parametrize(("disguise", "words"), [("layout", "another place"), ("ggml_op_desc", "no ggml_op_desc")])
def test_unreadable_ggml_is_refused(check, disguise, words):
    outcome = check("--", "env", "-u", "LD_PRELOAD", HOOKED, "CPU", disguise)
    assert outcome.status == 2
    assert words in outcome.errors
    assert_inconclusive(check("--", *script(f"PROGRAM CPU backend; env -u LD_PRELOAD {HOOKED} CPU {disguise}")), words)


def test_parameter_from_a_later_ggml_is_neither_judged_nor_replayed(opdiff, check, tmp_path):
    trace = tmp_path / "run.trace"
    assert opdiff("record", "-o", trace, "--", PROGRAM, "CPU", "later-parameter").status == 0
    assert_inconclusive(check(trace), "defines it otherwise")
    assert_inconclusive(check(trace, "--device", "CPU", command="replay"), "ROPE")


def test_second_copy_of_ggml_runs_but_is_no_pass(check, tmp_path):
    for name in ["libggml-base.so", "libggml-cpu.so"]:  # Renamed, as in a Python wheel.
        content = (PREFIX / "lib" / name).read_bytes()
        for library in [b"libggml-base.so.0", b"libggml-cpu.so.0"]:
            content = content.replace(library, library[:-1] + b"X")
        (tmp_path / f"{name}.X").write_bytes(content)
    (tmp_path / "libggml-cpu.so").symlink_to("libggml-cpu.so.X")
    outcome = check("--", sys.executable, THROUGH_CTYPES, "ggml_backend_graph_compute", PREFIX / "lib", tmp_path)
    assert_inconclusive(outcome, "second copy")
    assert outcome.text.startswith("49.0\n49.0\n")


def test_unknown_type_is_not_judged(check):
    assert_inconclusive(check("--", "env", "-u", "LD_PRELOAD", HOOKED, "CPU", "type"), "f15")


@pytest.mark.parametrize(
    "command", [[PROGRAM, "Faulty0", "scheduler"], script("PROGRAM Faulty0 backend 2>/dev/null; true")]
)
def test_crash_is_the_finding_of_its_op(check, command):
    outcome = check("--", *command, faults="crash")
    assert blamed(outcome) == [("crash", "ROPE")]
    assert "Aborted: Faulty0: planted crash" in outcome.text


@pytest.mark.parametrize(("action", "words"), [("exit-in-op", "the driver has failed"), ("throw-in-op", "device lost")])
def test_op_that_gives_up_is_a_crash(check, action, words):
    outcome = check("--", PROGRAM, "CPU", "print-in-op", action)
    assert blamed(outcome) == [("crash", "MAP_CUSTOM1")]
    assert words in outcome.text
    assert "from inside an op" not in outcome.text
    assert outcome.errors.count("from inside an op") == 1


def test_hang_is_found_and_leaves_no_process(check, model, tmp_path):
    pid_file = tmp_path / "pid"
    bench = f"{PREFIX}/bin/llama-bench -m {model()} -p 2 -n 0 -r 1 -dev Faulty0"
    outcome = check("--timeout", 2, "--", *script(f"{bench} & echo $! >{pid_file}; wait"), faults="hang")
    assert blamed(outcome) == [("hang", "GLU")]
    assert not Path("/proc", pid_file.read_text().strip()).exists()


def test_idle_time_is_no_hang(check):
    assert_passes(check("--timeout", 1, "--", PROGRAM, "CPU", "backend", "idle", "backend"), 2 * OPS_IN_GRAPH)


@pytest.mark.parametrize(
    ("actions", "words"),
    [
        ([], "computed no ggml graph"),
        (["fail"], "failed before it computed any ggml graph: exit status 7"),
        (["backend", "fail"], "exit status 7"),
        (["backend", "abort"], "Aborted"),
        (["crash-in-callback"], "outside any op"),
        (["replace-callback"], "ran ops unseen"),
        (["killed-in-op"], "not through it"),
        (["other-thread-exits"], "not through it"),
        (["op-awaits-graph"], "waiting for another"),
    ],
)
def test_trouble_outside_ops_blames_none_and_is_no_pass(check, actions, words):
    assert_inconclusive(check("--timeout", 1, "--", PROGRAM, "CPU", *actions), words)


def test_process_left_running_is_no_pass(check):
    assert_inconclusive(check("--timeout", 1, "--", *script("PROGRAM CPU backend; sleep 60 &")), "left a process")


def test_missing_program_is_bad_input_and_keeps_the_old_trace(opdiff, tmp_path):
    trace = tmp_path / "old.trace"
    trace.write_text("old")
    outcome = opdiff("record", "-o", trace, "--", tmp_path / "absent")
    assert (outcome.status, trace.read_text()) == (2, "old")
    assert "absent" in outcome.errors


def test_program_keeps_its_streams_and_json_stays_clean():
    command = ["--", *script("cat; echo to-stderr >&2; PROGRAM CPU backend")]
    plain = subprocess.run([OPDIFF, "check", *command], input="typed\n", capture_output=True, text=True)
    assert (plain.stdout.splitlines()[0], plain.stderr.splitlines()[0]) == ("typed", "to-stderr")
    as_json = subprocess.run(
        [OPDIFF, "check", "--json", "-", *command], input="typed\n", capture_output=True, text=True
    )
    assert json.loads(as_json.stdout)["verdict"] == "pass"
    assert "typed" in as_json.stderr


def test_each_graph_is_a_step(check):
    outcome = check("--steps", "1,3", "--", PROGRAM, "CPU", "callback", "callback")
    assert_passes(outcome, 2 * OPS_IN_GRAPH)
    assert outcome.text.startswith(unwatched_output(PROGRAM, "CPU", "callback", "callback"))


def test_killing_opdiff_ends_the_program():
    command = [OPDIFF, "check", "--", "sh", "-c", "echo $$; exec sleep 60"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        started = time.monotonic()
        process.kill()
        process.stdout.read()  # Returns once the program has closed it too.
    assert time.monotonic() - started < 30


def test_interrupt_ends_the_program_and_the_report_follows():
    server = script("trap 'exit 0' INT; PROGRAM CPU backend; while :; do sleep 0.1; done")
    interruptible = ["env", "--default-signal=INT"]
    with subprocess.Popen([*interruptible, OPDIFF, "check", "--", *server], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert b"PASS" in process.stdout.read()


def test_opdiff_may_lie_in_a_folder_with_a_space(tmp_path):
    home = tmp_path / "my tools"
    shutil.copytree(BIN.parent / "lib/opdiff", home / "lib/opdiff")
    (home / "bin").mkdir()
    for engine in OPDIFF.parent.glob("opdiff-*-engine"):
        shutil.copy(engine, home / "bin")
    assert "PASS" in unwatched_output(shutil.copy(OPDIFF, home / "bin"), "check", "--", PROGRAM, "CPU", "backend")


def test_recording_is_checked_and_replayed(opdiff, check, tmp_path):
    trace = tmp_path / "run.trace"
    assert opdiff("record", "-o", trace, "--", PROGRAM, "CPU", "scheduler", "context").status == 0
    assert_passes(check(trace), 3 * OPS_IN_GRAPH)
    assert check(trace, "--device", "CPU", command="replay").status == 0
    outcome = check(trace, "--device", "Faulty0", command="replay", faults="rms-norm-count")
    assert blamed(outcome) == [("wrong-value", "RMS_NORM")]


def test_llama_bench_passes(check, model):
    outcome = check("--", PREFIX / "bin/llama-bench", "-m", model("llama", "q4_k_m"), "-p", 40, "-n", 2, "-r", 1)
    assert outcome.status == 0, outcome.text
