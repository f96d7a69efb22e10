"""Where an ONNX model's inputs come from. Each test reads the values back from a trace's listing."""

import re

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from tools.onnx_models import Builder

VALUES = np.array([[1.5, -2, 3], [4, 0.25, -6]], np.float32)
WEIGHTS = np.array([1, 10, 100, 1000, 1e4, 1e5], np.float32).reshape(2, 3) / 1e4
CHECKSUM = (
    f"min {(VALUES * WEIGHTS).min():.4g}, max {(VALUES * WEIGHTS).max():.4g}, mean {(VALUES * WEIGHTS).mean():.4g}"
)


@pytest.fixture
def listing(opdiff, tmp_path):
    def run(b, output, *options):
        model, trace = b.save(tmp_path / "model.onnx", output), tmp_path / "run.trace"
        outcome = opdiff("record", model, "-o", trace, "--device", "builtin", *options)
        return opdiff("show", trace) if outcome.status == 0 else outcome

    return run


@pytest.fixture
def weighed(listing):
    b = Builder()
    output = b.Mul(b.declare("x", np.float32, ["rows", 3]), WEIGHTS)
    return lambda *options: listing(b, output, *options)


@pytest.mark.parametrize("array", [VALUES, np.asfortranarray(VALUES), VALUES.astype(">f4")])
def test_npy_and_npz(weighed, tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    np.savez_compressed(tmp_path / "a.npz", x=array)
    assert CHECKSUM in weighed("--input", f"x={tmp_path}/a.npy").text
    assert CHECKSUM in weighed("--inputs", tmp_path / "a.npz").text


def test_folders_of_samples(weighed, tmp_path):
    for number in (2, 10):
        folder = tmp_path / f"data/test_data_set_{number}"
        folder.mkdir(parents=True)
        onnx.save_tensor(numpy_helper.from_array(VALUES * (number == 10)), folder / "input_0.pb")
    assert CHECKSUM in weighed("--inputs", folder).text
    first, second = weighed("--inputs", folder.parent).text.split("step 1")
    assert CHECKSUM in second and CHECKSUM not in first


@pytest.mark.parametrize(
    "text",
    [
        "1.5 -2 3\n4 .25 -6",
        "\ufeff1.5,-2,3\r\n\r\n4,0.25,-6\r\n",
        "# x\n+1.5e0\n-2\n3\n4\n2.5E-1\n-6\n",
        "[[1.5, -2., 3.],\n [4., 0.25, -6.]]",
        '"1.5";"-2";"3";\r"4";"0.25";"-6";\r',
    ],
)
def test_text(weighed, tmp_path, text):
    (tmp_path / "x.txt").write_bytes(text.encode())
    assert CHECKSUM in weighed("--input", f"x={tmp_path}/x.txt").text


def test_text_that_is_not_finite(weighed, tmp_path):
    (tmp_path / "x.txt").write_text("NaN -Inf inf\n-nan +Infinity 1")
    assert "2 NaN, 3 Inf" in weighed("--input", f"x={tmp_path}/x.txt").text


@pytest.mark.parametrize(
    "content, message",
    [
        (b"a,b,c\n1,2,3", 'line 1: "a" is not a number'),
        (b"1,5;2;3\n4;5;6", "decimal commas"),
        (b"1,5\n2,5\n3,5", "several ways"),
        (b"1,2,3\n4,,6", "line 2: a field is empty"),
        (b"1,2,3\n#N/A,5,6", 'line 2: "#N/A" is not a number'),
        (b'"1,234.5","6"', "decimal commas"),
        (b"1 2 3 4", "a multiple of 3"),
        (b"1 2 1e50", "too large for f32"),
        ("1 2 3".encode("utf-16"), "save it as UTF-8"),
        (b"\n", "holds no numbers"),
    ],
)
def test_unclear_text(weighed, tmp_path, content, message):
    (tmp_path / "x.txt").write_bytes(content)
    outcome = weighed("--input", f"x={tmp_path}/x.txt")
    assert outcome.status == 2 and "x.txt" in outcome.errors and message in outcome.errors


@pytest.mark.parametrize(
    "arrays, message",
    [
        ({"y": VALUES}, 'no input "y"; it takes "x" f32[rows,3]'),
        ({}, 'has nothing for the input "x"'),
        ({"x": VALUES.astype(np.float64)}, 'f64[2,3] is not of the type of the input "x"'),
        ({"x": VALUES.T}, "axis 1 is 2, and must be 3"),
        ({"x": VALUES[0]}, "its rank is 1, and must be 2"),
        ({"x": np.array([None])}, "pickled objects"),
    ],
)
def test_inputs_that_do_not_fit(weighed, tmp_path, arrays, message):
    np.savez(tmp_path / "a.npz", **arrays)
    outcome = weighed("--inputs", tmp_path / "a.npz")
    assert outcome.status == 2 and "a.npz" in outcome.errors and message in outcome.errors


@pytest.mark.parametrize("name", ["a.npy", "a.npz"])
def test_files_that_are_cut_short(weighed, tmp_path, name):
    path = tmp_path / name
    (np.save if name == "a.npy" else np.savez)(path, VALUES)
    whole = path.read_bytes()
    for size in (0, 9, 40, len(whole) - 1):
        path.write_bytes(whole[:size])
        outcome = weighed("--inputs", path)
        assert outcome.status == 2 and name in outcome.errors


def test_random_inputs_suit_their_use(listing, tmp_path):
    b = Builder()
    ids = b.Identity(b.declare("ids", np.int64, ["batch", "length"]))
    mask = b.Cast(b.declare("attention_mask", np.int64, ["batch", "length"]), to=onnx.TensorProto.FLOAT)
    output = b.Mul(b.Gather(np.ones(7, np.float32), ids), mask)
    text = listing(b, output, "--shape", "length=400").text
    assert re.search(r"Identity .*i64\[1,400\] +min 0, max 6,", text)
    assert re.search(r"Cast .*min 0, max 1, mean 0.75", text)
    assert listing(b, output, "--shape", "ids=1x400").text == text
    assert listing(b, output, "--shape", "length=400", "--seed", 1).text != text

    np.savez(tmp_path / "a.npz", ids=np.zeros((1, 4), np.int64), attention_mask=np.ones((1, 5), np.int64))
    assert "axis 1 is 5, and must be 4, as length is" in listing(b, output, "--inputs", tmp_path / "a.npz").errors
    assert "write INPUT=" in listing(b, output, "--shape", "length=many").errors


def test_an_index_out_of_range_is_bad_input(check, tmp_path):
    b = Builder()
    path = b.save(tmp_path / "model.onnx", b.Gather(np.ones(7, np.float32), b.input("ids", [7])))
    outcome = check(path, "--inputs", path.with_suffix(".npz"))
    assert outcome.status == 2 and "Gather" in outcome.errors and "cannot run on these inputs" in outcome.errors
