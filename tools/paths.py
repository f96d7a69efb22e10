"""Where `./dev` puts what it builds."""

from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BIN = ROOT / "build" / "bin"
OPDIFF = BIN / "opdiff"
FAULTY_BACKEND = ROOT / "build" / "lib" / "libopdiff-faulty-backend.so"
FAULTY_ONNXRUNTIME = ROOT / "build" / "lib" / "libopdiff-faulty-onnxruntime.so"
MODELS = ROOT / "build" / "models"


def faulty_environment(faults: str) -> dict[str, str]:
    """The variables that add the device Faulty0, with these comma-separated bugs planted."""
    return {"GGML_BACKEND_PATH": str(FAULTY_BACKEND), "OPDIFF_FAULTS": faults}
