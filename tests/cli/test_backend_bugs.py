"""Real bugs, from docs/backend-bugs.md. opdiff must agree with a witness that does not use it."""

import os
import subprocess

import pytest
from faults import summary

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


@pytest.mark.parametrize("switches", [{}, {"GGML_VK_DISABLE_GRAPH_OPTIMIZE": "1"}])
def test_vulkan_reads_state_before_it_is_written(check, model, switches):
    witness = [BIN / "opdiff_reordered_state", "Vulkan0"]
    is_right = (
        float(subprocess.check_output(witness, env=os.environ | switches | {"GGML_VK_VISIBLE_DEVICES": "0"})) == 3
    )
    findings = check(model("qwen3next"), "--device", "Vulkan0", "--tokens", 8, environment=switches).report["findings"]
    found = [(summary(finding), finding["reproducer_details"]["confirmed"]) for finding in findings]
    assert found == ([] if is_right else [((["SCALE", "GET_ROWS"], "fusion"), True)])


def test_a_sweep_finds_that_vulkan_ignores_a_gates_strides(check, model):
    witness = [BIN / "opdiff_strided_gate", "Vulkan0"]
    wrong = int(subprocess.check_output(witness, env=os.environ | {"GGML_VK_VISIBLE_DEVICES": "0"}))
    report = check(model(), "--device", "Vulkan0", "--tokens", 8, "-n", 0, "--ops", "GLU", "--sweep").report
    found = [(summary(finding), finding["reproducer_details"]["confirmed"]) for finding in report["findings"]]
    assert found == ([((["GLU"], "wrong-value"), True)] if wrong else [])
