"""ONNX files: external data, damage and limits."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, parser

HEADER = '<ir_version: 10, opset_import: ["": 21, "own": 1]>'


def saved(path, text):
    onnx.save(parser.parse_model(HEADER + text), path)
    return path


def looking_up(folder, location, rows=8, **entries):
    """A model that takes the last row of an external table of `rows` by 1,024 floats."""
    model = parser.parse_model(HEADER + "g () => (float[1024] y) <int64 last = {-1}> { y = Gather(table, last) }")
    table = model.graph.initializer.add(name="table", data_type=TensorProto.FLOAT, dims=[rows, 1024])
    table.data_location = TensorProto.EXTERNAL
    for key, value in {"location": location, **entries}.items():
        table.external_data.add(key=key, value=str(value))
    folder.mkdir(exist_ok=True)
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


@pytest.fixture
def refusal(check):
    def run(path):
        outcome = check(path, "--device", "builtin")
        assert outcome.status == 2, outcome.text
        assert path.name in outcome.errors
        return outcome.errors

    return run


def test_external_data_beyond_4_gb(check, opdiff, tmp_path):
    rows = 1_100_000
    with (tmp_path / "table.bin").open("wb") as file:
        file.seek(3 + (rows - 1) * 4096)
        file.write(np.full(1024, 2.5, np.float32).tobytes())
    path = looking_up(tmp_path, "table.bin", rows, offset=3)
    outcome = check(path, "--device", "builtin")
    assert outcome.status == 0, outcome.text + outcome.errors
    trace = tmp_path / "last.trace"
    assert opdiff("record", path, "--device", "builtin", "--outputs-only", "-o", trace).status == 0
    assert "min 2.5, max 2.5" in opdiff("show", trace).text


@pytest.mark.parametrize("way", ["parent", "absolute", "link"])
def test_external_data_stays_in_the_models_folder(refusal, tmp_path, way):
    outside = tmp_path / "table.bin"
    outside.write_bytes(bytes(8 * 4096))
    path = looking_up(tmp_path / "model", {"parent": "../table.bin", "absolute": outside, "link": "link.bin"}[way])
    (path.parent / "link.bin").symlink_to(outside)
    assert "outside the model's folder" in refusal(path)


@pytest.mark.parametrize(
    ("location", "entries", "cause"),
    [
        ("other.bin", {}, "other.bin, which is missing"),
        ("table.bin", {"offset": 1}, "reaches past the end"),
        ("table.bin", {"offset": "x"}, 'external offset "x"'),
        ("table.bin", {"length": 12}, "has 12 bytes, but f32[8,1024] needs 32768"),
    ],
)
def test_bad_external_data(refusal, tmp_path, location, entries, cause):
    (tmp_path / "table.bin").write_bytes(bytes(8 * 4096))
    assert cause in refusal(looking_up(tmp_path, location, **entries))


def test_a_model_that_is_cut_short(refusal, tmp_path):
    path = saved(tmp_path / "cut.onnx", "g (float[3] x) => (float[3] y) { y = Relu(x) }")
    whole = path.read_bytes()
    for size in (0, 5, len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:size])
        assert "cut short" in refusal(path)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("g (string[3] x) => (string[3] y) { y = Identity(x) }", '"x" has the type STRING'),
        ("g (float[3] x) => (float[3] y) { y = Add(x, z) }", 'nothing before it makes "z"'),
        (
            "g (float x) => (float y) { y = own.F(x) }"
            '<domain: "own", opset_import: ["own": 1]> F (a) => (b) { b = own.F(a) }',
            "nest more than 32 deep",
        ),
    ],
)
def test_a_graph_that_cannot_run(refusal, tmp_path, text, cause):
    assert cause in refusal(saved(tmp_path / "bad.onnx", text))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("g (float[3] x) => (float[3] y) { y = own.Mystery(x) }", "Mystery x1"),
        ("g (float[3] x, float[2] z) => (float[3] y) { y = Add(x, z) }", "[3] and [2] do not fit"),
        ("g () => (float y) <int64[2] s = {1000000, 1000000}> { y = ConstantOfShape(s) }", "more than 2^36"),
    ],
)
def test_a_node_that_builtin_refuses_is_no_pass(check, tmp_path, text, cause):
    outcome = check(saved(tmp_path / "bad.onnx", text), "--device", "builtin")
    assert outcome.status == 3
    assert cause in outcome.text


def test_a_node_too_large_for_one_record_survives_a_trace(opdiff, check, tmp_path):
    names = [f"a_long_name_of_part_{i}" for i in range(900)]
    nodes = [helper.make_node("Constant", [], [name], value_ints=[i]) for i, name in enumerate(names)]
    nodes.append(helper.make_node("Constant", [], ["long"], value_ints=range(9000)))
    nodes.append(helper.make_node("SequenceConstruct", [*names, "long"], ["list"]))
    nodes.append(helper.make_node("ConcatFromSequence", ["list"], ["y"], axis=0))
    graph = helper.make_graph(nodes, "g", [], [helper.make_empty_tensor_value_info("y")])
    onnx.save(helper.make_model(graph), tmp_path / "wide.onnx")
    trace = tmp_path / "wide.trace"
    assert opdiff("record", tmp_path / "wide.onnx", "--device", "builtin", "-o", trace).status == 0
    outcome = check(trace)
    assert (outcome.status, outcome.report["coverage"]["judged"]) == (0, len(nodes))
    assert "sequence of 901 i64 -> i64[9900]" in opdiff("show", trace).text
