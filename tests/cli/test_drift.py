import pytest


def drift_of(outcome):
    return outcome.report["runs"][0]["drift"]


def test_a_device_does_not_drift_from_itself(check, model):
    drift = drift_of(check(model("moe"), "--device", "CPU", "--against", "CPU"))
    assert drift["unmatched_ops"] == 0
    assert {(tensor["nmse"], tensor["cosine"]) for tensor in drift["tensors"]} == {(0, 1)}
    assert [(step["kl_divergence"], step["top_token_agrees"]) for step in drift["logits"]] == [(0, True)] * 4


def test_reordered_ops_are_matched(check, model):
    outcome = check(model(), "--device", "Vulkan0", "--against", "CPU", "--tokens", 41, "-fa", "on")
    drift = drift_of(outcome)
    assert outcome.status == 0
    assert drift["unmatched_ops"] == 0
    assert 0 < max(tensor["nmse"] for tensor in drift["tensors"]) < 1e-3
    assert all(0 < step["kl_divergence"] < 1e-3 for step in drift["logits"])


def test_drift_starts_at_the_bug_and_spreads_to_innocent_ops(check, model):
    outcome = check(
        model("llama", "q4_k_m"), "--device", "Faulty0", "--against", "CPU", "--tokens", 8, faults="matmul-gain"
    )
    drifted = [tensor for tensor in drift_of(outcome)["tensors"] if tensor["nmse"] > 0]
    assert (drifted[0]["op"], drifted[0]["local_verdict"]) == ("MUL_MAT", "wrong")
    assert drifted[0]["nmse"] == pytest.approx(0.003**2, rel=1e-3)
    assert drifted[0]["cosine"] == pytest.approx(1)
    assert {tensor["local_verdict"] for tensor in drifted if tensor["op"] != "MUL_MAT"} == {"right"}
    assert "KL divergence" in outcome.text


def test_a_nan_is_infinite_drift(check, model):
    drift = drift_of(check(model("gpt-oss"), "--device", "Faulty0", "--against", "CPU", faults="swiglu-nan"))
    assert drift["tensors"][-1]["nmse"] == "inf"
    assert drift["logits"][0]["kl_divergence"] == "nan"


def test_a_crash_of_the_other_run_is_told(check, model):
    outcome = check(model(), "--device", "CPU", "--against", "Faulty0", faults="crash")
    assert outcome.status == 3
    assert "planted crash" in drift_of(outcome)["stopped"]
    assert outcome.report["coverage"]["judged"] == outcome.report["coverage"]["ops"]
