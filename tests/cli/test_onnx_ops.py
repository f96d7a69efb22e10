"""ONNX Runtime's healthy kernels fit the rules, which were written without them."""

import onnx
import pytest
from onnx_op_cases import FAMILIES, OPSETS, model_of


@pytest.fixture(params=FAMILIES)
def family(request, tmp_path):
    path = tmp_path / "cases.onnx"
    onnx.save(model_of(FAMILIES[request.param], OPSETS[request.param]), path)
    return path, len(FAMILIES[request.param])


def test_every_case_is_judged_right_live_and_from_a_trace(opdiff, check, family, tmp_path):
    path, count = family
    trace = tmp_path / "cases.trace"
    assert opdiff("record", path, "-o", trace).status == 0
    for outcome in (check(path, "--no-probes"), check(trace)):
        assert outcome.status == 0, outcome.text + outcome.errors
        assert outcome.report["coverage"]["judged"] == count
