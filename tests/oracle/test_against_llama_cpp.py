"""qmill's decoder, mixes and files beside llama.cpp's."""

from dataclasses import replace

import numpy as np
import pytest
from support.logits import llama_cpp_logits, qmill_logits, types_planned
from support.models import Model, nmse, read_metadata, read_types
from support.plugin import TEXT

LLAMA = Model(tokenizer="bpe")
QWEN3 = replace(LLAMA, architecture="qwen3", head_size=32, rope_base=1e6)
MODELS = {
    "llama": LLAMA,
    "frequency-factors": replace(LLAMA, rope_factors=True),
    "linear": replace(LLAMA, rope_scaling="linear"),
    "yarn": replace(LLAMA, rope_scaling="yarn"),
    "tied": replace(LLAMA, tied=True, kv_heads=4),
    "biases": replace(LLAMA, qkv_biases=True, output_biases=True, ffn_biases=True),
    "mixtral": replace(LLAMA, experts=4),
    "qwen2": replace(LLAMA, architecture="qwen2"),
    "qwen2-yarn": replace(LLAMA, architecture="qwen2", rope_scaling="yarn"),
    "qwen3": QWEN3,
    "qwen3moe": replace(QWEN3, architecture="qwen3moe", experts=6, experts_used=3),
}

MIXES = (
    "f16 bf16 q8_0 q4_0 q4_1 q5_0 q5_1 q2_k q3_k_s q3_k_m q3_k_l q4_k_s q4_k_m q5_k_s q5_k_m q6_k "
    "iq4_nl iq4_xs mxfp4_moe"
)
WIDE = replace(LLAMA, width=256, ffn_width=256, matrix_type="f16")
MIX_SHAPES = {
    "grouped": replace(WIDE, layers=17, heads=8, kv_heads=2),
    "tied": replace(WIDE, layers=3, tied=True, kv_heads=4),
    "eight-experts": replace(WIDE, layers=1, experts=8),
    "eighty-layers": replace(WIDE, layers=80, width=32, ffn_width=32),
    "odd-rows": replace(WIDE, layers=3, width=96),
}


@pytest.mark.parametrize("name", MODELS)
def test_the_decoder_agrees_with_llama_cpp(qmill, llama_cpp, tmp_path, name):
    path = MODELS[name].write(tmp_path / "model.gguf")
    ids, wanted = llama_cpp_logits(llama_cpp, path, TEXT)
    assert nmse(qmill_logits(qmill, path, ids), wanted) < 1e-4


@pytest.mark.parametrize("name", MIX_SHAPES)
def test_mixes_choose_the_types_that_llama_quantize_does(quantize, llama_cpp, tmp_path, name):
    source = MIX_SHAPES[name].write(tmp_path / "source.gguf")
    for mix in MIXES.split():
        wanted = types_planned(llama_cpp, source, mix)
        assert read_types(quantize(source, mix)) == wanted, mix


@pytest.mark.parametrize("mix", MIXES.split())
def test_llama_cpp_runs_every_mix_as_qmill_does(qmill, quantize, llama_cpp, tmp_path, mix):
    # Every expert is used, so that rounding cannot change the routing.
    path = quantize(replace(WIDE, layers=1, experts=2).write(tmp_path / "source.gguf"), mix)
    ids, wanted = llama_cpp_logits(llama_cpp, path, TEXT)
    assert nmse(qmill_logits(qmill, path, ids), wanted) < 2e-3  # each rounds activations to 8 bits


@pytest.mark.parametrize("mix", ["f16", "q4_k_m"])
def test_llama_cpp_runs_the_demo_model(llama_cpp, demo_model, mix):
    path = demo_model(mix)
    _, logits = llama_cpp_logits(llama_cpp, path, "The capital of France is the city of")
    assert read_metadata(path)["tokenizer.ggml.tokens"][np.argmax(logits[-1])] == "ĠParis"
