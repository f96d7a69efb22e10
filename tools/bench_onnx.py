"""Times `opdiff check` beside Polygraphy, which saves all of an ONNX model's outputs and then compares them."""

import argparse
import contextlib
import resource
import statistics
import subprocess
import tempfile
import time
from dataclasses import astuple, dataclass
from pathlib import Path

from tools.onnx_models import fetch_minilm, fetch_resnet
from tools.paths import MODELS, OPDIFF, ROOT

POLYGRAPHY = ROOT / "build/environments/polygraphy/bin/polygraphy"
BERT_INPUTS = ["input_ids", "attention_mask", "token_type_ids"]

type Command = list[str | Path]


@dataclass
class Cost:
    wall: float
    cpu: float
    megabytes: float


def resident_megabytes(process: int) -> float:
    """Of the process and its descendants. A page that two of them share counts twice."""
    total = 0.0
    with contextlib.suppress(OSError):  # It has just ended.
        total += int(Path(f"/proc/{process}/statm").read_text().split()[1]) * resource.getpagesize() / 1e6
        children = Path(f"/proc/{process}/task/{process}/children").read_text().split()
        total += sum(resident_megabytes(int(child)) for child in children)
    return total


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(commands: list[Command]) -> Cost:
    wall, cpu, peak = time.perf_counter(), cpu_seconds(), 0.0
    for command in commands:
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            while process.poll() is None:
                peak = max(peak, resident_megabytes(process.pid))
                time.sleep(0.01)
        if process.returncode != 0:
            raise SystemExit(f"{command[0]} ended with status {process.returncode}")
    return Cost(time.perf_counter() - wall, cpu_seconds() - cpu, peak)


def compare(model: Path, shapes: dict[str, str], repeats: int) -> list[Cost]:
    """The median costs of opdiff and of the peer, run in turns."""
    ours: Command = [OPDIFF, "check", model, *(f"--shape={name}={shape}" for name, shape in shapes.items())]
    peer: Command = [POLYGRAPHY, "run", model, "--onnxrt", "--onnx-outputs", "mark", "all"]
    if shapes:
        peer += ["--input-shapes", *(f"{name}:[{shape}]" for name, shape in shapes.items())]
    with tempfile.TemporaryDirectory() as folder:
        saved = Path(folder) / "outputs.json"
        both_runs: list[Command] = [[*peer, "--save-outputs", saved], [*peer, "--load-outputs", saved]]
        pairs = [(measure([ours]), measure(both_runs)) for _ in range(repeats)]
    return [Cost(*map(statistics.median, zip(*map(astuple, runs), strict=True))) for runs in zip(*pairs, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench onnx", description=__doc__)
    parser.add_argument("--tokens", type=int, default=128)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    subjects = {
        "ResNet-50": (fetch_resnet(MODELS, 50), {}),
        f"MiniLM, {options.tokens} tokens": (fetch_minilm(MODELS), dict.fromkeys(BERT_INPUTS, f"1,{options.tokens}")),
    }
    print("| Model | Measure | opdiff | Polygraphy | Ratio |\n|---|---|---|---|---|")
    for name, (model, shapes) in subjects.items():
        ours, peer = map(astuple, compare(model, shapes, options.repeats))
        for measured, a, b in zip(["Wall time, s", "CPU time, s", "Peak memory, MB"], ours, peer, strict=True):
            print(f"| {name} | {measured} | {a:.3g} | {b:.4g} | {b / a:.1f} |", flush=True)


if __name__ == "__main__":
    main()
