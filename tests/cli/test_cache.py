"""The KV cache's types and size, in every command that runs a model."""

import json
import resource

import numpy as np
import pytest
from support.build import cmake_setting
from support.logits import qmill_logits
from support.models import Model, nmse
from support.numpy_decoder import Decoder

MODEL = Model(heads=2, kv_heads=1, tokenizer="bpe", context=1024)
IDS = np.random.default_rng(0).integers(0, Model.vocab_size, 300).tolist()


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return MODEL.write(tmp_path_factory.mktemp("cache") / "model.gguf")


def test_each_type_is_as_near_to_an_exact_cache_as_its_precision(qmill, path):
    exact = Decoder(MODEL, MODEL.tensors(), cache=np.float64).logits(IDS)

    def error(keys, values):
        return nmse(qmill_logits(qmill, path, IDS, "-ctk", keys, "-ctv", values), exact)

    assert error("f32", "f32") < 1e-10 < error("f16", "f16") < 1e-6
    for keys, values in [("q8_0", "f32"), ("f32", "q8_0"), ("q8_0", "q8_0")]:
        assert 1e-6 < error(keys, values) < 1e-3
    assert error("f16", "f16") == nmse(qmill_logits(qmill, path, IDS), exact)


@pytest.fixture
def commands(tmp_path):
    text = tmp_path / "text.txt"
    text.write_text("a few words " * 20)
    return [
        ["run", "-p", "hi", "-n", 2],
        ["logits", "--ids", "1,2", "--out", tmp_path / "logits"],
        ["perplexity", "-f", text, "-c", 32],
        ["explain"],
        ["bench", "-p", 2, "-n", 2, "-r", 1],
    ]


def test_every_command_passes_the_types_on(qmill, path, commands, tmp_path):
    small_heads = Model(heads=4, tokenizer="bpe").write(tmp_path / "small.gguf")
    for name, *options in commands:
        qmill(name, "-m", path, *options, "--cache-type-k", "q8_0", "--cache-type-v", "f32")
        for flag, part in [("-ctk", "keys"), ("-ctv", "values")]:
            refusal = qmill.fails(name, "-m", small_heads, *options, flag, "q8_0")
            assert f"{part} have heads of 16 elements" in refusal
        assert "q8_0" in qmill.fails(name, "-m", path, *options, "-ctk", "q4_0", code=2)


def test_a_long_context_takes_no_memory_until_it_is_used(qmill, tmp_path):
    if cmake_setting(qmill.build, "QMILL_SANITIZE"):
        pytest.skip("a sanitizer needs more addresses than the cap leaves")
    model = Model(layers=8, heads=2, kv_heads=2, head_size=512, tokenizer="bpe")
    path = model.write(tmp_path / "model.gguf")
    cap = 1 << 30  # the whole cache would take 4 GiB

    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (cap, cap))

    qmill("run", "-m", path, "-p", "hi", "-n", 2, "-c", 131072, "-t", 2, preexec_fn=limit)


def test_a_window_as_long_as_the_context_is_not_guessed_past(qmill, tmp_path):
    """The first release imported models that slide in only some layers in this way."""
    keys = {"llama.attention.sliding_window": 16}
    path = Model(context=16).write(tmp_path / "model.gguf", metadata=keys)
    qmill_logits(qmill, path, IDS[:16])
    ids = ",".join(map(str, IDS[:17]))
    refusal = qmill.fails("logits", "-m", path, "--ids", ids, "--out", tmp_path / "logits")
    assert "which layers slide past 16 tokens" in refusal


def test_bench_generates_several_sequences_in_each_pass(qmill, path, tmp_path):
    options = ["-m", path, "-p", 4, "-n", 3, "-d", 2, "-r", 1]
    rows = json.loads(qmill("bench", *options, "-np", "1,4", "-ctv", "q8_0", "-o", "json"))
    assert [(row["test"], row["n_parallel"], row["type_v"]) for row in rows] == [
        ("pp4 @ d2", 1, "q8_0"),
        ("tg3 @ d2", 1, "q8_0"),
        ("tg3 x4 @ d2", 4, "q8_0"),
    ]

    def launches(sequences):
        trace = tmp_path / "trace.json"
        qmill("bench", *options, "-p", 0, "-np", sequences, "-t", 1, "--trace", trace)
        return [event["name"] for event in json.loads(trace.read_text())["traceEvents"]]

    assert launches(4) == launches(1) != []
    assert "from 1 to" in qmill.fails("bench", *options, "-np", 0, code=2)
    assert "one sequence" in qmill.fails("bench", *options, "-np", 2, "--vs", "true", code=2)
