"""Real bugs, from docs/backend-bugs.md. opdiff must agree with a witness that does not use it."""

import os
import subprocess

import pytest

from tools.paths import BIN


@pytest.mark.parametrize(
    ("architecture", "width", "tokens"), [("llama", 256, 64), ("llama", 256, 131), ("moe", 4, 41), ("gpt-oss", 4, 41)]
)
def test_vulkan_product_leaves_elements_unwritten(check, model, architecture, width, tokens):
    witness = [BIN / "opdiff_product_of_ones", "Vulkan0", "256", str(width), str(tokens)]
    wrong = int(subprocess.check_output(witness, env=os.environ | {"GGML_VK_VISIBLE_DEVICES": "0"}))
    report = check(model(architecture), "--device", "Vulkan0", "--tokens", tokens).report
    found = [(f["ops"][0]["op"], f["wrong_elements"]) for f in report["findings"]]
    # A few leftover values are near the right ones by chance.
    assert found == ([("MUL_MAT", pytest.approx(wrong, rel=0.05))] if wrong else [])
    assert report["coverage"]["judged"] == report["coverage"]["ops"]
