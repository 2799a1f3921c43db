"""Importance matrices and the types that need them, beside llama.cpp."""

from dataclasses import replace

import gguf
import pytest
from support.architectures import make
from support.logits import llama_cpp_logits, llama_results, qmill_logits, run_tool, types_planned
from support.models import Model, nmse, read_types
from support.plugin import SUMMARY
from support.random_checkpoints import TEXT, save
from support.text import english

WIDE = Model(width=256, ffn_width=256, tokenizer="bpe", context=512)
SHAPES = {
    "grouped": replace(WIDE, layers=9, heads=8, kv_heads=2),
    "tied": replace(WIDE, layers=2, tied=True, kv_heads=4),
    "eight-experts": replace(WIDE, layers=1, experts=8),
    "odd-rows": replace(WIDE, layers=1, width=96),
}
MIXES = [
    "q4_0",
    "q5_0",
    "iq4_xs",
    "iq3_m",
    "iq3_s",
    "iq3_xs",
    "iq3_xxs",
    "iq2_m",
    "iq2_s",
    "iq2_xs",
]


@pytest.fixture
def text(tmp_path):
    (tmp_path / "text").write_text(english()[:1200])
    return tmp_path / "text"


@pytest.fixture
def importance(qmill, text, tmp_path):
    def write(model):
        qmill("imatrix", "-m", model, "-f", text, "-o", tmp_path / "ours.gguf")
        return tmp_path / "ours.gguf"

    return write


@pytest.mark.parametrize("name", ["gemma4-small", "gemma4-large", "qwen35moe", "lfm2", "phi3"])
def test_the_sums_are_those_of_llama_imatrix(quantize, importance, llama_cpp, text, tmp_path, name):
    save(make(name), tmp_path)
    model, path = quantize(tmp_path), tmp_path / "theirs.gguf"
    options = ["-f", text, "-o", path, "-c", 512, "-b", 512, "-fa", "off", "--no-escape"]
    run_tool(llama_cpp / "llama-imatrix", "-m", model, *options, "--fit", "off")
    ours = {tensor.name: tensor.data for tensor in gguf.GGUFReader(importance(model)).tensors}
    for tensor in gguf.GGUFReader(path).tensors:
        sums = ours[tensor.name].ravel()
        if "ffn_gate_inp" in tensor.name:  # Gemma 4's constant factor comes after this product here
            sums = sums * (tensor.data.sum() / sums.sum())
        assert nmse(sums, tensor.data.ravel()) < 1e-3, tensor.name


@pytest.mark.parametrize("name", SHAPES)
def test_calibrated_mixes_are_llama_quantizes(quantize, importance, llama_cpp, tmp_path, name):
    source = SHAPES[name].write(tmp_path / "source.gguf")
    options = ["--imatrix", importance(source)]
    for mix in MIXES:
        wanted = types_planned(llama_cpp, *options, source, mix)
        assert read_types(quantize(source, mix, *options)) == wanted, mix


@pytest.mark.parametrize("mix", ["iq3_xs", "iq2_s", "iq2_m", "q4_k_m"])
def test_llama_cpp_runs_a_calibrated_file(qmill, quantize, llama_cpp, text, tmp_path, mix):
    path = quantize(WIDE.write(tmp_path / "source.gguf"), mix, "--calibrate", text)
    ids, wanted = llama_cpp_logits(llama_cpp, path, TEXT)
    assert nmse(qmill_logits(qmill, path, ids), wanted) < 2e-3


def test_types_that_only_llama_cpp_writes_run_here_and_in_the_plugin(
    qmill, importance, llama_cpp, tmp_path
):
    source, path = replace(WIDE, layers=1).write(tmp_path / "source.gguf"), tmp_path / "out.gguf"
    kinds = {"attn_q": "iq1_s", "attn_k": "iq1_m", "attn_v": "iq2_xxs"}
    kinds |= {"ffn_gate": "tq1_0", "ffn_up": "tq2_0"}
    options = [word for item in kinds.items() for word in ("--tensor-type", "=".join(item))]
    options += ["--imatrix", importance(source)]
    run_tool(llama_cpp / "llama-quantize", *options, source, path, "q8_0")
    assert set(kinds.values()) < set(read_types(path).values())
    ids, wanted = llama_cpp_logits(llama_cpp, path, TEXT)
    assert nmse(qmill_logits(qmill, path, ids), wanted) < 2e-3

    results, printed = llama_results([qmill.path, "exec", "-v", "--"], llama_cpp, path, TEXT)
    assert SUMMARY.search(printed) and "left to ggml: MUL_MAT" not in printed
    assert nmse(results["logits"].reshape(wanted.shape), wanted) < 2e-3
