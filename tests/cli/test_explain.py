"""`qmill devices` and `qmill explain`, and how fallbacks reach the user."""

import json

import pytest
from support.models import Model

NO_Q8_0 = {"QMILL_SKIP_KERNELS": "matmul/q8_0"}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("explain") / "model.gguf"
    return Model(layers=30, matrix_type="q8_0").write(path)


def cpu(qmill, **options):
    devices = json.loads(qmill("devices", "-dev", "cpu", "-o", "json", **options))
    return next(device for device in devices if device["name"] == "cpu")


def plans(qmill, model, *arguments, **options):
    ops = json.loads(qmill("explain", "-m", model, "-o", "json", *arguments, **options))["ops"]
    return {op["label"]: op for op in ops}


def test_devices_lists_features_caches_and_the_table(qmill):
    device = cpu(qmill)
    assert device["isa"] in device["features"].split()
    assert 0 < device["l1_bytes"] <= device["l2_bytes"]
    assert f"L2 {device['l2_bytes'] >> 10} KiB" in qmill("devices", "-dev", "cpu")
    listed = qmill("devices", "-dev", "cpu", "--kernels").split()
    assert "generic/matmul" in listed
    assert all(row["name"] in listed for row in device["kernels"])


def test_the_instruction_set_can_be_capped(qmill, model):
    for level in cpu(qmill)["features"].split():
        capped = {"QMILL_ISA": level}
        assert cpu(qmill, env=capped)["isa"] == level
        ops = plans(qmill, model, "--strict", env=capped).values()
        assert {(op["kernel"].split("/")[0], op["fallback"]) for op in ops} == {(level, False)}
    assert "portable" in qmill.fails("devices", env={"QMILL_ISA": "avx9"})


def test_the_kernel_follows_the_batch(qmill, model):
    one, many = (plans(qmill, model, "-b", batch)["blk.3.ffn_up"] for batch in (1, 256))
    assert one["kernel"].endswith("/matmul/q8_0/gemv")
    assert many["kernel"].endswith("/matmul/q8_0/gemm")
    assert {"kernel": many["kernel"], "reason": "it is for larger batches"} in one["rejected"]
    assert many["operations"] == 2 * 64 * 128 * 256


def fusions(qmill, model, *arguments):
    ops = plans(qmill, model, *arguments).items()
    return {label[6:]: op["fusion"] for label, op in ops if op["fusion"] and "blk.0." in label}


def test_fusion_is_shown_for_each_back_end(qmill, tmp_path):
    model = Model(width=256, ffn_width=256, matrix_type="q8_0").write(tmp_path / "model.gguf")
    shared = dict.fromkeys(["attn_k", "attn_v", "ffn_up"], "shared input")
    epilogues = dict.fromkeys(["attn_residual", "ffn_swiglu", "ffn_residual"], "tile epilogue")
    assert fusions(qmill, model, "-t", 1) == shared | epilogues
    assert fusions(qmill, model, "--arch", "sm_90") == {
        **shared,
        **dict.fromkeys(["attn_q", "attn_output", "ffn_gate", "ffn_down"], "quantize epilogue"),
        **dict.fromkeys(["attn_residual", "ffn_residual"], "add epilogue"),
        **dict.fromkeys(["cache_v", "rope_q"], "concurrent"),
    }
    assert "fused with ffn_gate: shared input" in qmill("explain", "-m", model, "-t", 1)


def test_plans_keep_within_the_scratch(qmill, model):
    ops = plans(qmill, model, "-b", 4096, "-t", 2, "--scratch", "128K").values()
    assert all(op["shared_bytes"] + 2 * op["private_bytes"] <= 128 << 10 for op in ops)
    assert any(op["stages"] > 1 for op in ops)


def test_text_folds_identical_layers(qmill, model, tmp_path):
    mixed = tmp_path / "mixed.gguf"
    source = Model(layers=30).write(tmp_path / "f32.gguf")
    qmill("quantize", source, mixed, "q8_0", "--tensor-type", r"blk\.[0125]\.ffn_up=q4_0")
    lines = [line.split() for line in qmill("explain", "-m", mixed).splitlines() if line]
    assert [line[-1] for line in lines if line[0] == "attn_q"] == ["0-29"]
    assert [line[-1] for line in lines if line[0] == "ffn_up"] == ["0-2,5", "3-4,6-29"]


def test_a_fallback_is_shown_with_every_rejected_row(qmill, model):
    op = plans(qmill, model, "-b", 64, env=NO_Q8_0)["blk.0.attn_q"]
    assert (op["kernel"], op["fallback"]) == ("generic/matmul", True)
    rows = [row["name"] for row in cpu(qmill)["kernels"] if "/matmul/q8_0/" in row["name"]]
    assert [rejection["kernel"] for rejection in op["rejected"]] == rows
    text = qmill("explain", "-m", model, env=NO_Q8_0)
    assert "FALLBACK" in text and "not portable/matmul/q8_0/gemv: it is on the list" in text


def test_a_slow_fallback_warns_once_or_fails_when_strict(qmill, model, tmp_path):
    command = ["logits", "-m", model, "--ids", "1,2,3", "-b", 2, "--out", tmp_path / "out"]
    assert qmill.attempt(*command, "--strict").stderr == b""
    warned = qmill.attempt(*command, env=NO_Q8_0)
    assert warned.returncode == 0
    assert warned.stderr.count(b"\n") == 1 and b"warning: q8_0 matmul falls back" in warned.stderr
    assert "generic/matmul" in qmill.fails(*command, "--strict", env=NO_Q8_0)
