"""Command line: `python -m tools.models trained|whisper|generate`."""

import argparse
import sys
from pathlib import Path

from tools.models import ARCHITECTURES, ModelError, fetch_trained, fetch_whisper, generate


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m tools.models", description="Make models for tests.")
    commands = parser.add_subparsers(dest="command", required=True)

    trained = commands.add_parser("trained", help="download SmolLM2-135M-Instruct and write it in three weight types")
    trained.add_argument("directory", type=Path, metavar="DIR")

    whisper = commands.add_parser("whisper", help="download whisper-tiny and write it for whisper.cpp")
    whisper.add_argument("directory", type=Path, metavar="DIR")

    generated = commands.add_parser("generate", help="write a small model with seeded random weights")
    generated.add_argument("architecture", choices=ARCHITECTURES, metavar="ARCH", help=", ".join(ARCHITECTURES))
    generated.add_argument("out", type=Path, metavar="OUT")
    generated.add_argument("--type", default="f16", help="f32, f16 (default), bf16 or a type of llama-quantize")
    generated.add_argument("--seed", type=int, default=0)
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    try:
        if arguments.command == "trained":
            fetch_trained(arguments.directory)
        elif arguments.command == "whisper":
            fetch_whisper(arguments.directory)
        else:
            generate(arguments.architecture, arguments.out, arguments.type, arguments.seed)
    except (ModelError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
