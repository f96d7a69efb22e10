import json
import os
import pty
import subprocess
import sys

from tools.paths import OPDIFF, ROOT


def test_devices(opdiff):
    listing = json.loads(opdiff("devices", "--json", "-").text)
    devices = {device["name"]: device for device in listing["devices"]}
    assert [devices[name]["kind"] for name in ("CPU", "BLAS", "Vulkan0")] == ["cpu", "accelerator", "gpu"]
    assert devices["Vulkan0"]["driver"]
    assert listing["library"] in opdiff("devices").text


def test_devices_without_a_vulkan_driver(opdiff):
    outcome = opdiff("devices", environment={"VK_DRIVER_FILES": os.devnull})
    assert outcome.status == 0
    assert "CPU" in outcome.text and "Vulkan" not in outcome.text


def test_the_table_of_ops_is_current(opdiff):
    assert opdiff("ops").text == (ROOT / "docs" / "ops.md").read_text(), "run ./dev docs"


def test_runs_with_no_environment(model):
    assert subprocess.run([OPDIFF, "check", model(), "--device", "Vulkan0", "--tokens", "4"], env={}).returncode == 0


def test_progress_shows_only_on_a_terminal(opdiff, model):
    assert opdiff("check", model(), "--device", "CPU").errors == ""
    screen, terminal = pty.openpty()
    subprocess.run([OPDIFF, "check", model(), "--device", "CPU"], stderr=terminal, check=True)
    shown = os.read(screen, 1 << 16)
    assert b"CPU: decode step 3 of 3" in shown and shown.endswith(b"\r\x1b[K")


def test_memory_does_not_grow_with_the_run(model):
    def peak_kilobytes(steps):
        command = [OPDIFF, "check", model("mamba"), "--device", "CPU", "--against", "CPU", "-n", str(steps)]
        measure = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        measure += "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
        return int(subprocess.check_output([sys.executable, "-c", measure, *command]).split()[-1])

    assert peak_kilobytes(200) < peak_kilobytes(4) * 1.1


def test_demo():
    text = subprocess.check_output([sys.executable, "-m", "tools.demo"], cwd=ROOT, text=True)
    assert text.index("PASS") < text.index("FAIL  Faulty0 computes MUL_MAT wrongly")
