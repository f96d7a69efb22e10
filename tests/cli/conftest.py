import functools
import json
import os
import subprocess
from dataclasses import dataclass

import pytest
from faults import FAULTS, time_limit

from tools.models import fetch_trained, generate
from tools.paths import MODELS, OPDIFF, faulty_environment


@dataclass
class Outcome:
    status: int
    text: str
    errors: str
    report: dict | None = None


@pytest.fixture(scope="session")
def opdiff():
    def run(*arguments, faults=None, environment=None):
        variables = os.environ | (environment or {}) | ({} if faults is None else faulty_environment(faults))
        result = subprocess.run([OPDIFF, *map(str, arguments)], env=variables, capture_output=True, text=True)
        return Outcome(result.returncode, result.stdout, result.stderr)

    return run


def check_in(folder, opdiff, *arguments, command="check", **keywords):
    report = folder / "report.json"
    report.unlink(missing_ok=True)
    outcome = opdiff(command, "--json", report, "--out", folder / "out", *arguments, **keywords)
    outcome.report = json.loads(report.read_text()) if report.exists() else None
    return outcome


@pytest.fixture
def check(opdiff, tmp_path):
    return functools.partial(check_in, tmp_path, opdiff)


@pytest.fixture(scope="session")
def plant(opdiff, model, tmp_path_factory):
    """Checks the model that shows a fault of the catalogue."""

    @functools.cache
    def run(name, *options):
        fault = FAULTS[name]
        arguments = [model(fault["model"], fault["type"]), "--device", "Faulty0", *fault["options"], *time_limit(name)]
        return check_in(tmp_path_factory.mktemp(name), opdiff, *arguments, *options, faults=name)

    return run


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")

    @functools.cache
    def make(architecture="llama", weight_type="f16"):
        return generate(architecture, folder / f"{architecture}-{weight_type}.gguf", weight_type)

    return make


@pytest.fixture(scope="session")
def trained():
    return {path.stem.removeprefix("smollm2-"): path for path in fetch_trained(MODELS)}
