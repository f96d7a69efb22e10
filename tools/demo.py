"""Checks a small generated model on a healthy backend, and then on one with a planted bug."""

import os
import subprocess
import sys

from tools.models import generate
from tools.paths import MODELS, OPDIFF, faulty_environment

PASS, FAIL = 0, 1


def show(title: str, arguments: list[str], environment: dict[str, str]) -> int:
    print(f"\n# {title}\n$ opdiff {' '.join(arguments)}\n", flush=True)
    return subprocess.run([OPDIFF, *arguments], env=os.environ | environment, check=False).returncode


def main() -> int:
    MODELS.mkdir(parents=True, exist_ok=True)
    model = os.path.relpath(generate("llama", MODELS / "demo.gguf", "q4_k_m"))
    check = ["check", model, "--tokens", "40", "--out", os.path.relpath(MODELS.parent / "demo"), "--device"]
    healthy = show("A small model with random weights, on ggml's CPU backend.", [*check, "CPU"], {})
    faulty = show(
        "The same model on a test backend whose quantised products are 0.3% too large. opdiff is not told.",
        [*check, "Faulty0"],
        faulty_environment("matmul-gain"),
    )
    return 0 if (healthy, faulty) == (PASS, FAIL) else 1


if __name__ == "__main__":
    sys.exit(main())
