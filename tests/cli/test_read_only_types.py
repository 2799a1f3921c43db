"""A type that has a layout and no encoder, in each command."""

import json
from dataclasses import replace

import numpy as np
import pytest
from support.logits import qmill_logits
from support.models import Model, nmse, read_tensors
from support.numpy_decoder import Decoder

TERNARY = Model(width=256, ffn_width=256, layers=1, matrix_type="tq2_0")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return TERNARY.write(tmp_path_factory.mktemp("ternary") / "model.gguf")


def test_inspect_says_that_it_is_readable_and_not_supported(qmill, model):
    tensors = json.loads(qmill("inspect", model, "-o", "json"))["tensors"]
    answers = {(t["readable"], t["supported"]) for t in tensors if t["type"] == "tq2_0"}
    assert answers == {(True, False)}


def test_a_model_runs(qmill, model):
    ids = [3, 1, 4, 1, 5, 9, 2, 6]
    expected = Decoder(TERNARY, read_tensors(model)).logits(ids)
    assert nmse(qmill_logits(qmill, model, ids), expected) < 1e-3


@pytest.mark.parametrize("experts", [0, 4])
def test_the_scales_that_nvfp4_files_have_beside_their_matrices_count(qmill, tmp_path, experts):
    shape = replace(Model(), experts=experts)
    stored, beside = shape.tensors(), {}
    for i, (name, values) in enumerate(shape.tensors().items()):
        if values.ndim > 1 and name.startswith(("blk.", "output.")) and "gate_inp" not in name:
            scale = 2.0 ** (np.arange(i, i + values[..., 0, 0].size, dtype=np.float32) % 3 + 1)
            stored[name] = values / scale.reshape(*values.shape[:-2], 1, 1)
            beside[name.replace("weight", "scale")] = scale
            beside[name.replace("weight", "input_scale")] = scale + 1
    path = shape.write(tmp_path / "scaled.gguf", tensors=stored | beside)
    ids = [3, 1, 4, 1, 5, 9, 2, 6]
    assert nmse(qmill_logits(qmill, path, ids), Decoder(shape, shape.tensors()).logits(ids)) < 1e-5


def test_it_is_a_source_for_quantize(qmill, model, tmp_path):
    qmill("quantize", model, tmp_path / "out.gguf", "f32")
    written = read_tensors(tmp_path / "out.gguf")
    for name, values in read_tensors(model).items():
        np.testing.assert_array_equal(written[name], values)


@pytest.mark.parametrize("request_", [["TQ2_0"], ["q8_0", "--tensor-type", "ffn_up=tq2_0"]])
def test_quantize_says_that_it_only_reads_it(qmill, model, tmp_path, request_):
    assert "only reads tq2_0" in qmill.fails("quantize", model, tmp_path / "out.gguf", *request_)
    assert list(tmp_path.iterdir()) == []


def test_bench_makes_blocks_of_it(qmill):
    options = ["--type", "tq2_0", "-b", 1, "--rows", 64, "--depth", 256, "-r", 1, "-o", "json"]
    assert "matmul/tq2_0" in qmill("bench", "ops", *options)
