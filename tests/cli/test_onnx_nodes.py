"""The node tests of the installed onnx package, on `builtin` and before the judge."""

import re
import subprocess
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import onnx
import pytest

ROOT = Path(__file__).parents[2]
NODE_TESTS = Path(onnx.__file__).parent / "backend/test/data/node"


class Outcome(NamedTuple):
    name: str
    builtin: str
    expected: str = ""  # The judge's verdict on the test's own outputs, for a test of one node.
    spoilt: str = ""


@pytest.fixture(scope="module")
def outcomes():
    program = ROOT / "build/bin/opdiff_node_tests"
    lines = subprocess.run([program, NODE_TESTS], capture_output=True, text=True, check=True, timeout=100).stdout
    return [Outcome(*line.split("\t")) for line in lines.splitlines()]


def test_builtin_passes_nine_in_ten_and_the_docs_say_how_many(outcomes):
    counts = Counter(each.builtin.split(":")[0] for each in outcomes)
    assert len(outcomes) == len(list(NODE_TESTS.iterdir()))
    assert counts["pass"] >= 0.9 * len(outcomes)
    docs = (ROOT / "docs/onnx-ops.md").read_text()
    assert f"{counts['pass']:,} of the {len(outcomes):,}" in docs
    assert f"| Refused | {counts['refused']} |" in docs


def test_builtin_gives_no_wrong_answer(outcomes):
    assert [each for each in outcomes if each.builtin.startswith("wrong")] == []


def test_each_refusal_names_the_op_or_the_type(outcomes):
    for each in outcomes:
        if each.builtin.startswith("refused"):
            ops = {node.op_type for node in onnx.load(NODE_TESTS / each.name / "model.onnx").graph.node}
            assert set(re.findall(r"\w+", each.builtin)) & (ops | {"STRING"}), each


def test_the_expected_outputs_are_judged_right(outcomes):
    others = [each.name for each in outcomes if each.expected not in ("", "right")]
    # Its expected output is written out with four digits.
    assert others == ["test_averagepool_2d_ceil_last_window_starts_on_pad"]


def test_spoilt_outputs_never_pass(outcomes):
    spoilt = [each for each in outcomes if each.spoilt]
    # There, the spoilt index names an equal element.
    assert all("top_k_same_values" in each.name for each in spoilt if each.spoilt == "right")
    assert sum(each.spoilt.startswith("wrong") for each in spoilt) > max(0.97 * len(spoilt), 1000)
