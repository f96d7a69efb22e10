import numpy as np
import pytest
from moshi_capture import Capture

EXAMPLE = """{"tensor":{
"101":["new_tensor",[],null,["f32",[4],0,16],"x","0","demo.cpp:10:main"],
"102":["scale",["101"],0.5,["f32",[4,1,1,1],16,16],"","201","demo.cpp:12:main"]},
"groups":{
"201":["block","0",["102"],[]]},
"forward_expand":[
"102"],
"nbytes":32}"""


def noise(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)


def soft_max(logits):
    powers = np.exp(logits - logits.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def normalised(values, epsilon):
    return values / np.sqrt((values**2).mean(-1, keepdims=True) + epsilon)


def gaps(outcome, run=0):
    return {gap["op"]: gap["reason"] for gap in outcome.report["runs"][run]["not_judged"]}


def add_arithmetic(c, x):
    v = x.values.astype(float)
    row = c.leaf(noise(8))
    for op, function in {"add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide}.items():
        c.add(op, [x, row], False, function(v, row.values))
    c.add("neg", [x], None, -v)
    c.add("elu", [x], None, np.where(v > 0, v, np.expm1(v)))
    c.add("gelu", [x], None, v / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (v + 0.044715 * v**3))))
    c.add("silu", [x], None, v / (1 + np.exp(-v)))
    c.add("scale", [x], 0.25, v / 4)
    c.add("sum", [x], None, v.sum(keepdims=True))
    c.add("sum_rows", [x], None, v.sum(-1, keepdims=True))
    c.add("norm", [x], 1e-5, normalised(v - v.mean(-1, keepdims=True), 1e-5))
    c.add("rms_norm", [x], 1e-5, normalised(v, 1e-5))
    c.add("soft_max", [x], None, soft_max(v))
    mask = c.leaf(np.triu(np.full((6, 8), -np.inf), 2))
    c.add("soft_max_ext", [x, mask], [0.5, 0.0], soft_max(v / 2 + mask.values))
    weights = c.leaf(noise(5, 8))
    c.add("mul_mat", [weights, x], None, v @ weights.values.T)
    c.add("argmax", [x], None, v.argmax(-1))
    c.add("top_k", [x], 3, np.argsort(-v)[:, :3])
    times = c.add("arange", [], [1.0, 4.0, 0.5], np.arange(1, 4, 0.5))
    angles = times.values[:, None] * 10000 ** (-np.arange(4) / 4)
    c.add("timestep_embedding", [times], [8, 10000], np.hstack([np.cos(angles), np.sin(angles)]))


def add_movement(c, x):
    v = x.values
    cube = c.add("reshape", [x], [4, 3, 4], v.reshape(4, 3, 4))
    for alias in [
        c.add("view", [x], [4, 3, 64, 40], v[1::2, 2:6]),
        c.add("view", [cube], [2, 2, 3, 16, 48, 52], cube.values[1:, :2, 1:3]),
        c.add("transpose", [x], None, v.T),
        c.add("permute", [cube], [1, 2, 0, 3], cube.values.transpose(1, 2, 0)),
    ]:
        c.add("cont", [alias], None, alias.values.copy())
    c.add("get_rows", [x, c.leaf(np.array([4, 0]))], None, v[[4, 0]])
    c.add("cast", [x], "f16", v.astype(np.float16))
    c.add("repeat_4d", [x], [16, 6, 2, 1], np.tile(v, (2, 1, 2)))
    c.add("concat", [x, x], 1, np.vstack([v, v]))
    kernel = c.leaf(noise(6, 2, 3))
    spread = np.zeros((2, 17))
    for tap in range(3):
        spread[:, tap : tap + 15 : 2] += kernel.values[:, :, tap].T.astype(float) @ v
    c.add("conv_transpose_1d", [kernel, x], [2, 0, 1], spread)


def add_unrecorded(c, x):
    """Ops that a capture does not hold all the values of."""
    kernel = c.leaf(noise(2, 6, 3).astype(np.float16))
    padded = np.pad(x.values.astype(np.float16), ((0, 0), (1, 1))).astype(float)
    c.add("conv_1d", [kernel, x], [2, 1, 1], sum(kernel.values[:, :, k] @ padded[:, k : k + 7 : 2] for k in range(3)))
    negative = c.add("neg", [x], None, -x.values)
    negative.has_payload = False
    clamped = c.add("clamp", [negative], [0.0, np.inf], np.clip(negative.values, 0, None, out=negative.values))
    state = c.leaf(noise(8, 8))
    rows = c.add("view", [state], [8, 6, 32, 32], state.values[1:7])
    rows.values[:] = clamped.values
    copied = c.add("cpy", [clamped, rows], None, rows.values)
    c.add("sum_rows", [copied], None, copied.values.sum(-1, keepdims=True))


@pytest.fixture
def c():
    return Capture()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "capture.json"


@pytest.fixture
def every_op(c, path):
    x = c.leaf(noise(6, 8))
    for add in (add_arithmetic, add_movement, add_unrecorded):
        add(c, x)
    assert len({node.op for node in c.nodes}) == 34
    return c.write(path)


def test_only_ops_with_doubtful_values_go_unjudged(check, every_op):
    outcome = check(every_op)
    assert (outcome.status, outcome.report["findings"]) == (3, [])
    assert set(gaps(outcome)) == {"IM2COL", "MUL_MAT", "UNARY NEG", "CLAMP", "CPY", "SUM_ROWS"}
    assert outcome.report["coverage"] == {"ops": 35, "judged": 29, "right": 29}


def test_replay_computes_what_the_capture_lacks(check, every_op):
    outcome = check(every_op, "--device", "CPU", command="replay")
    assert outcome.report["findings"] == []
    assert outcome.report["runs"][1]["coverage"] == {"ops": 35, "judged": 35, "right": 35}


def test_a_capture_becomes_a_trace(opdiff, check, every_op, tmp_path):
    assert opdiff("record", every_op, "-o", tmp_path / "trace").status == 0
    assert check(tmp_path / "trace").report["coverage"] == check(every_op).report["coverage"]


@pytest.mark.parametrize("suffix", [".json", ".tensors"])
def test_either_file_names_the_capture(opdiff, check, c, path, suffix):
    add_movement(c, c.leaf(noise(6, 8)))
    named = c.write(path).with_suffix(suffix)
    assert check(named).status == 0
    assert "CONV_TRANSPOSE_1D" in opdiff("show", named).text


def test_a_finding_shows_its_group_and_source_line(check, c, path):
    x = c.leaf(noise(6, 8))
    c.open_group("decoder")
    c.open_group('layer "3"')
    wrong = c.add("scale", [x], 0.5, x.values / 2, name='a "b", \\c')
    wrong.values[2, 3] += 0.01
    outcome = check(c.write(path))
    [finding] = outcome.report["findings"]
    assert (outcome.status, finding["worst"]["index"], finding["wrong_elements"]) == (1, [3, 2], 1)
    assert finding["ops"][0]["name"] == wrong.name
    assert 'decoder/layer "3"' in outcome.text
    assert wrong.caller in outcome.text


@pytest.mark.parametrize(("error", "findings"), [(0, 0), (1e-4, 2)])
def test_rounded_factors_are_recovered_but_hide_no_fault(check, c, path, error, findings):
    x = c.leaf(noise(6, 64) * 30)
    for factor in np.float32([0.1000004, 0.1234564, 128**-0.5, -1.000014]):
        scaled = x.values * np.float32(factor * (1 + error))
        c.add("scale", [x], float(factor), scaled)
        c.add("soft_max_ext", [x], [float(factor), 0.0], soft_max(scaled))
    report = check(c.write(path)).report
    assert len({finding["ops"][0]["op"] for finding in report["findings"]}) == findings
    assert report["coverage"]["judged"] == 8


def test_lost_digits_that_matter_leave_an_op_unjudged(check, c, path):
    epsilon = 1.000014e-5
    for size in (1, 1e-4):
        x = c.leaf(noise(2, 8) * size)
        c.add("rms_norm", [x], epsilon, normalised(x.values.astype(float), epsilon))
    c.add("arange", [], [0.0, 1.0, 1 / 3], np.arange(3) / 3)
    outcome = check(c.write(path))
    assert outcome.report["coverage"] == {"ops": 3, "judged": 1, "right": 1}
    assert "6 digits" in gaps(outcome)["ARANGE"]
    assert check(path, "--device", "CPU", command="replay").status == 0


def test_state_is_trusted_until_it_is_written(check, c, path):
    state = c.leaf(noise(8))
    negative = c.add("neg", [state], None, -state.values)
    c.add("mul", [state, negative], True, np.multiply(state.values, negative.values, out=state.values))
    c.add("cont", [state], None, state.values.copy())
    outcome = check(c.write(path))
    assert (outcome.status, set(gaps(outcome))) == (3, {"MUL", "CONT"})


def test_a_copy_that_the_capture_omits_is_no_fault(check, c, path):
    cache = c.leaf(noise(4, 8))
    cache.values[1] = 7
    rows = c.add("view", [cache], [8, 2, 32, 0], cache.values[:2])
    c.add("neg", [rows], None, -rows.values)
    outcome = check(c.write(path))
    assert outcome.status == 3
    assert "omits" in gaps(outcome)["UNARY NEG"]


def test_a_deep_graph_is_read(check, c, path):
    node = c.leaf(noise(2, 2))
    for _ in range(20000):
        node = c.add("transpose", [node], None, node.values.T)
    c.add("neg", [node], None, -node.values)
    assert check(c.write(path)).status == 0


def write_example(path, text=EXAMPLE):
    path.write_text(text)
    np.float32([1, 2, 3, 4, 0.5, 1, 1.5, 2]).tofile(path.with_suffix(".tensors"))
    return path


@pytest.mark.parametrize("number", ["inf", "-inf", "nan", "-nan"])
def test_bare_non_finite_numbers_are_read(opdiff, path, number):
    assert opdiff("show", write_example(path, EXAMPLE.replace("0.5", number))).status == 0


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (EXAMPLE, "", "where the file ends"),
        (":32}", ":32", "where the file ends"),
        (":32}", ":32}x", "more text follows"),
        ('"groups"', '"group"', "is unknown"),
        (',\n"nbytes":32', "", "is missing"),
        (":32", ":36", "has 32 bytes"),
        ('"102":', '"101":', "appears twice"),
        ('"x"', '"' + "x" * 2000 + '"', "1024 bytes"),
        ('["101"]', '["7"]', "source 7"),
        ('["101"]', '["102"]', "cycle"),
        ('["101"]', '["101","101"]', "number of sources"),
        ('\n"102"]', '"7"]', "root 7"),
        ('\n"102"]', '"101"]', "no root leads"),
        ('["102"],[]', "[],[]", "does not list it"),
        ('["102"],[]', '["101","102"],[]', "names group 0"),
        ('["102"],[]', '["102"],["7"]', "does not exist"),
        ('"0",["102"],[]', '"201",["102"],["201"]', "cycle"),
        ('"scale"', '"rope"', "op is unknown"),
        ('"f32",[4]', '"f33",[4]', "no type f33"),
        ('"f32",[4]', '"q4_0",[4]', "whole blocks"),
        ("0.5", "[0.5]", "wrong form"),
        ("[4,1,1,1]", "[2,2,1,1]", "give f32[4]"),
        ("[4]", "[-4]", "negative"),
        ("[4]", "[4,1,1,1,1]", "1 to 4"),
        ("[4]", "[2000000000,2000000000,2000000000]", "16 GiB"),
        ("16,16", "20,16", "outside"),
        ("16,16", "9223372036854775807,16", "outside"),
        ("16,16", "16,12", "needs 16"),
        ("16,16", "8,16", "overlap"),
        ("0,16", "0,0", "leaf without a payload"),
        ('"scale",["101"],0.5', '"view",["101"],[4,4]', "beyond the memory"),
        ('"scale",["101"],0.5', '"permute",["101"],[0,0,1,2]', "axis twice"),
        ('"scale",["101"],0.5', '"reshape",["101"],[3,2]', "do not suit"),
        ('"scale",["101"],0.5', '"conv_1d",["101","101"],[0,0,1]', "whole number"),
    ],
    ids=lambda text: text[:20],
)
def test_an_invalid_capture_is_refused(opdiff, path, old, new, cause):
    outcome = opdiff("check", write_example(path, EXAMPLE.replace(old, new)))
    assert outcome.status == 2
    assert str(path) in outcome.errors
    assert cause in outcome.errors


def test_a_missing_half_is_named(opdiff, path):
    write_example(path).with_suffix(".tensors").unlink()
    outcome = opdiff("check", path)
    assert outcome.status == 2
    assert "capture.tensors" in outcome.errors
