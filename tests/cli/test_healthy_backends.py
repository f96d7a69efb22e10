"""Real backends must pass, with every op judged."""

import subprocess

import pytest

from tools.models import ARCHITECTURES


def assert_passes(outcome, device):
    assert outcome.status == 0, outcome.text + outcome.errors
    coverage = outcome.report["coverage"]
    assert outcome.report["verdict"] == "pass"
    assert coverage["judged"] == coverage["ops"] > 0
    run = outcome.report["runs"][0]
    assert run["ops_by_backend"][device] > 0
    assert "compared with the CPU backend" not in {entry["arithmetic"] for entry in run["arithmetic"]}


def ops_of(outcome):
    return {entry["op"] for entry in outcome.report["runs"][0]["arithmetic"]}


@pytest.mark.parametrize("flash_attention", ["on", "off"])
@pytest.mark.parametrize("weight_type", ["f16", "q8_0", "q4_k_m"])
@pytest.mark.parametrize("device", ["CPU", "Vulkan0"])
def test_trained_model(check, trained, device, weight_type, flash_attention):
    outcome = check(trained[weight_type], "--device", device, "-fa", flash_attention)
    assert_passes(outcome, device)
    assert outcome.report["runs"][0]["decode_steps"] == 3
    assert ("FLASH_ATTN_EXT" in ops_of(outcome)) == (flash_attention == "on")


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("device", ["CPU", "Vulkan0"])
def test_generated_model(check, model, device, architecture):
    # Past 8 tokens, a router's narrow product meets the real bug of test_backend_bugs.py.
    tokens = 8 if device == "Vulkan0" and architecture in ("moe", "gpt-oss", "qwen3next") else 41
    # And this model meets the other bug there.
    switches = {"GGML_VK_DISABLE_GRAPH_OPTIMIZE": "1"} if architecture == "qwen3next" else {}
    assert_passes(check(model(architecture), "--device", device, "--tokens", tokens, environment=switches), device)


@pytest.mark.parametrize(
    "options",
    [
        "-ctk q8_0 -ctv q8_0",
        "-ctk q4_0",
        "-ctk bf16 -ctv bf16",
        "-ctk q5_1 -fa off",
        "-b 32 -ub 5",
        "-ngl 1",
        "-t 1 -n 0",
    ],
)
@pytest.mark.parametrize("device", ["CPU", "Vulkan0"])
def test_options_that_choose_kernels(check, model, device, options):
    assert_passes(check(model("llama", "q4_k_m"), "--device", device, "--tokens", 41, *options.split()), device)


@pytest.mark.parametrize(
    ("prompt", "options"), [("Hello world", []), (" the" * 200, []), ("1" * 150, ["-ub", 16]), (" yes, no," * 60, [])]
)
def test_prompts_that_make_rounding_errors_alike(check, trained, prompt, options):
    assert_passes(check(trained["q8_0"], "--device", "CPU", "-p", prompt, *options), "CPU")


@pytest.mark.parametrize("seed", range(6))
def test_two_tokens(check, model, seed):
    assert_passes(check(model(), "--device", "CPU", "--tokens", 2, "-s", seed), "CPU")


def test_options_reach_llama_cpp(check, model):
    def count(*options):
        return check(model(), "--device", "Faulty0", *options, faults="").report["runs"][0]["ops_by_backend"]["Faulty0"]

    whole = count("--tokens", 16, "-n", 0)
    assert count("--tokens", 16, "-n", 0, "-ub", 4) > 3 * whole
    assert count("--tokens", 16, "-n", 0, "-ngl", 2) < whole
    assert count("--tokens", 16, "-n", 1) == 2 * whole
    cache = check(model(), "--device", "Faulty0", "-ctk", "Q8_0", faults="set-rows-last-row")
    assert "-> q8_0[" in cache.text


def test_the_real_backend_and_its_arithmetic_are_named(check, model):
    run = check(model("llama", "q4_k_m"), "--device", "blas").report["runs"][0]
    products = {(entry["backend"], entry["arithmetic"]) for entry in run["arithmetic"] if entry["op"] == "MUL_MAT"}
    assert products == {("BLAS", "float32"), ("CPU", "q8_K activations")}


def test_all_devices_are_checked_by_default(check, model):
    outcome = check(model(), "--tokens", 41)
    assert outcome.status == 0
    assert {"CPU", "BLAS", "Vulkan0"} <= {name for run in outcome.report["runs"] for name in run["ops_by_backend"]}


def test_a_device_that_ran_nothing_is_no_pass(check, model):
    outcome = check(model(), "--device", "BLAS", "--tokens", 2)
    assert (outcome.status, outcome.report["verdict"]) == (3, "inconclusive")
    assert "BLAS ran no op" in outcome.text


def test_split_model(check, model, tmp_path):
    subprocess.run(["llama-gguf-split", "--split-max-tensors", "8", model(), tmp_path / "part"], check=True)
    parts = sorted(tmp_path.glob("part-*.gguf"))
    assert_passes(check(parts[-1], "--device", "CPU"), "CPU")
    parts[1].unlink()
    assert parts[1].name in check(parts[0], "--device", "CPU").errors
