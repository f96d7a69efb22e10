"""Bad input gives one message that names the cause, status 2, and no report."""

import random

import gguf
import numpy as np
import pytest


def assert_refused(outcome, *words):
    assert (outcome.status, outcome.text, outcome.report) == (2, "", None)
    assert outcome.errors.startswith("opdiff: ") and outcome.errors.count("\n") == 1
    for word in words:
        assert word in outcome.errors


def test_missing_file(check):
    assert_refused(check("nowhere.gguf"), "nowhere.gguf", "No such file")


def test_folder(check, tmp_path):
    assert_refused(check(tmp_path), str(tmp_path), "folder")


@pytest.mark.parametrize(
    ("content", "cause"), [(b"", "empty"), (b"<!DOCTYPE html>", "not a GGUF"), (b"GGUF", "truncated")]
)
def test_other_content(check, tmp_path, content, cause):
    (tmp_path / "odd.gguf").write_bytes(content)
    assert_refused(check(tmp_path / "odd.gguf"), "odd.gguf", cause)


def test_a_file_cut_anywhere(check, model, tmp_path):
    whole = model().read_bytes()
    generator = random.Random(0)
    for size in [len(whole) - 1, *(int(len(whole) ** generator.uniform(0.15, 1)) for _ in range(12))]:
        (tmp_path / "cut.gguf").write_bytes(whole[:size])
        assert_refused(check(tmp_path / "cut.gguf", "--device", "CPU"), "cut.gguf", "truncated")


def test_a_gguf_that_is_no_model(check, tmp_path):
    writer = gguf.GGUFWriter(tmp_path / "other.gguf", "\x1b[31mred")
    writer.add_tensor("numbers", np.zeros(4, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    outcome = check(tmp_path / "other.gguf", "--device", "CPU")
    assert_refused(outcome, "other.gguf", "unknown model architecture")
    assert "\x1b" not in outcome.errors


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--device", "TPU7"], ["TPU7", "CPU"]),
        (["--device", "CPU", "--against", "TPU7"], ["TPU7"]),
        (["--device", "CPU,TPU7"], ["TPU7"]),
        (["--device", "BLAS", "--against", "CPU"], ["together"]),
        (["--steps", "x"], ["--steps"]),
        (["-p", ""], ["prompt is empty"]),
        (["-f", "nowhere.txt"], ["nowhere.txt"]),
        (["--tokens", "0"], ["--tokens"]),
        (["-p", "a", "--tokens", "4"], ["excludes"]),
        (["-ctk", "q9"], ["q9", "q8_0"]),
        (["--device", "CPU", "-ctv", "q8_0", "-fa", "off"], ["flash_attn"]),
        (["--colour"], ["--colour"]),
    ],
)
def test_bad_options(check, model, options, words):
    assert_refused(check(model(), *options), *words)


def test_a_backend_that_does_not_load(check, model):
    assert_refused(check(model(), environment={"GGML_BACKEND_PATH": "nowhere.so"}), "nowhere.so")


def test_a_prompt_past_learned_positions(check, model):
    assert_refused(check(model("gpt2"), "--device", "CPU", "--tokens", 9000), "takes at most")


def test_prompt_files_as_editors_save_them(check, model, tmp_path):
    def outcome_for(content):
        (tmp_path / "prompt.txt").write_bytes(content)
        return check(model(), "--device", "CPU", "-n", 0, "-f", tmp_path / "prompt.txt")

    assert outcome_for(b"\xef\xbb\xbfone\r\ntwo\r\n").report == outcome_for(b"one\ntwo").report is not None
    assert_refused(outcome_for(b"\n"), "prompt.txt", "prompt is empty")
    assert_refused(outcome_for("one".encode("utf-16")), "prompt.txt", "UTF-8")


def test_the_report_never_replaces_an_input(opdiff, model, tmp_path):
    (tmp_path / "alias.json").symlink_to(model())
    assert_refused(opdiff("check", model(), "--json", tmp_path / "alias.json"), "alias.json", "input")
    assert model().read_bytes().startswith(b"GGUF")
    assert_refused(opdiff("check", model(), "--json", tmp_path / "absent" / "out.json"), "out.json")


def changed_weight(model, folder, name, value):
    (folder / "changed.gguf").write_bytes(model().read_bytes())
    reader = gguf.GGUFReader(folder / "changed.gguf", "r+")
    next(tensor for tensor in reader.tensors if tensor.name == name).data.flat[0] = value
    reader.data.flush()
    return folder / "changed.gguf"


def test_a_nan_weight_blames_no_backend(check, model, tmp_path):
    outcome = check(changed_weight(model, tmp_path, "blk.0.ffn_norm.weight", np.nan), "--device", "CPU")
    assert (outcome.status, outcome.report["findings"]) == (3, [])
    assert "not judged, from ffn_norm-0 on CPU, because its inputs hold NaN" in outcome.text


def test_an_overflow_is_traced_to_the_op_that_made_it(check, model, tmp_path):
    outcome = check(changed_weight(model, tmp_path, "blk.0.attn_norm.weight", 1e8), "--device", "CPU", "-n", 0)
    assert [(f["ops"][0]["op"], f["kind"], f["cause"]) for f in outcome.report["findings"]] == [
        ("SET_ROWS", "non-finite", "model")
    ]
