"""Bugs at offsets above 2^31. The model takes 2.2 GB of disk, and making and checking it about 8 GB of memory."""

import os

import pytest

slow = pytest.mark.skipif(not os.environ.get("OPDIFF_SLOW_TESTS"), reason="slow; set OPDIFF_SLOW_TESTS=1")


@pytest.fixture(scope="module")
def oversized(model):
    path = model("llama-oversized", "f32")
    yield path
    path.unlink()


@slow
@pytest.mark.parametrize("fault", ["", "offset-wraps", "offset-beyond-binding"])
def test_only_a_faulty_product_fails(check, oversized, fault):
    outcome = check(oversized, "--device", "Faulty0", "--tokens", 4, "-n", 0, faults=fault)
    found = [(finding["ops"][0]["op"], finding["kind"]) for finding in outcome.report["findings"]]
    assert (outcome.status, found) == ((1, [("MUL_MAT", "wrong-value")]) if fault else (0, [])), outcome.text
