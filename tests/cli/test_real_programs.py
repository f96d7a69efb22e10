"""Unmodified programs, two of them with an older ggml. `./dev test-programs` makes their environments."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tools.models import fetch_whisper
from tools.paths import MODELS, ROOT

pytestmark = pytest.mark.other_environments

OWN = Path(sys.prefix)
OLDER_LLAMA = ROOT / "build/environments/llama-7880"
WHISPER = ROOT / "build/environments/whisper"


@pytest.fixture
def assert_holds(opdiff, check, tmp_path):
    """Checks a program live and from its trace, and replays that. Returns what the program and opdiff printed."""

    def run(command, on_vulkan=()):
        trace = tmp_path / "run.trace"
        live = check("--", *command)
        assert live.status == 0, live.text
        assert opdiff("record", "-o", trace, "--", *command).status == 0
        for outcome in [
            check(trace),
            check(trace, "--device", "CPU", command="replay"),
            check(trace, "--device", "Vulkan0", *on_vulkan, command="replay"),
        ]:
            assert outcome.status == 0, outcome.text
        return live.text

    return run


def test_llama_bench(assert_holds, trained):
    assert_holds([OWN / "bin/llama-bench", "-m", trained["q4_k_m"], "-p", 40, "-n", 1, "-r", 1, "--no-warmup"])


@pytest.mark.parametrize("prefix", [OWN, OLDER_LLAMA], ids=["9222", "7880"])
def test_llama_completion(assert_holds, trained, prefix):
    options = ["-p", "The capital of France is", "-n", 2, "--temp", 0, "-no-cnv", "--no-warmup"]
    assert "Paris" in assert_holds([prefix / "bin/llama-completion", "-m", trained["q4_k_m"], *options])


def test_whisper(assert_holds, tmp_path):
    assert shutil.which("espeak-ng"), "this test needs espeak-ng on PATH"
    speech = tmp_path / "speech.wav"
    subprocess.run(["espeak-ng", "-w", speech, "The quick brown fox jumps over the lazy dog."], check=True)
    # A short audio context, and the first decode steps only, keep lavapipe's time down.
    command = [WHISPER / "bin/whisper-cli", "-m", fetch_whisper(MODELS), "-f", speech, "-t", 2, "--audio-ctx", 256]
    assert "quick brown fox" in assert_holds(command, on_vulkan=["--steps", "0-4"])
