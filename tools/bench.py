"""Times `opdiff check` beside the two-pass comparison of bench/two_pass.cpp, on a trained model."""

import argparse
import os
import statistics
import subprocess
import time
from pathlib import Path

from tools.models import fetch_trained
from tools.paths import BIN, MODELS, OPDIFF

DECODE_STEPS = 3


def seconds(command: list[str | Path], environment: dict[str, str]) -> float:
    start = time.perf_counter()
    result = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, check=False)
    if result.returncode not in (0, 1):
        raise SystemExit(f"{command[0]} ended with status {result.returncode}: {result.stderr}")
    return time.perf_counter() - start


def compare(model: Path, device: str, tokens: int, repeats: int) -> tuple[float, float]:
    """The median times of opdiff and of the peer, run in turns."""
    ours: list[str | Path] = [OPDIFF, "check", model, "--device", device, f"--tokens={tokens}", f"-n{DECODE_STEPS}"]
    peer: list[str | Path] = [BIN / "opdiff_two_pass", model, device, str(tokens), str(DECODE_STEPS)]
    # Without this, ggml hides a software Vulkan driver from the peer.
    visible = {"GGML_VK_VISIBLE_DEVICES": "0"} if device == "Vulkan0" else {}
    pairs = [(seconds(ours, {}), seconds(peer, visible)) for _ in range(repeats)]
    return statistics.median(a for a, _ in pairs), statistics.median(b for _, b in pairs)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("--device", nargs="+", default=["CPU"])
    parser.add_argument("--tokens", nargs="+", type=int, default=[8, 40, 512])
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    print("| Model | Device | Tokens | opdiff | Two passes | Ratio |\n|---|---|---|---|---|---|")
    for model in fetch_trained(MODELS):
        for device in options.device:
            for tokens in options.tokens:
                ours, peer = compare(model, device, tokens, options.repeats)
                print(
                    f"| {model.stem} | {device} | {tokens} | {ours:.2f} s | {peer:.2f} s | {peer / ours:.2f} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
