"""Models and text, against the command, whose own tests have independent oracles."""

import gc
import itertools
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import qmill
from support.logits import qmill_logits
from support.models import Model
from support.text import conversation, tokenize, tokenize_chat, varied_text

GREEDY = qmill.Sampling(temperature=0)


@pytest.fixture
def model(model_path):
    return qmill.Model(model_path, context=256)


def test_the_caches_types_are_the_commands(command, tmp_path):
    path, ids = Model(heads=2, kv_heads=1).write(tmp_path / "model.gguf"), list(range(20))
    logits = qmill.Model(path, cache_type_k="q8_0", cache_type_v="f32").logits(ids)
    assert np.array_equal(logits, qmill_logits(command, path, ids, "-ctk", "q8_0", "-ctv", "f32"))
    assert not np.array_equal(logits, qmill.Model(path).logits(ids))
    with pytest.raises(ValueError, match="cache_type_v must be one of f16, f32, q8_0, not 'q4_0'"):
        qmill.Model(path, cache_type_v="q4_0")


def test_tokens_are_the_commands(command, model, model_path):
    text, messages = varied_text(1, 50), conversation("Hi <|im_end|>", "Yes?", "é", system="Be.")
    assert model.tokenizer.encode(text) == tokenize(command, model_path, text)
    assert model.tokenizer.decode(model.tokenizer.encode(text)) == text
    assert model.tokenizer.encode_chat(messages) == tokenize_chat(command, model_path, messages)
    assert model.tokenizer.decode([ord("a"), 0xE2]) == "a\ufffd"


def test_logits_are_the_commands(command, tmp_path):
    path = Model(context=1024).write(tmp_path / "model.gguf")
    ids = np.random.default_rng(0).integers(0, 288, 600)
    assert np.array_equal(qmill.Model(path).logits(ids), qmill_logits(command, path, ids))


@pytest.mark.parametrize("temperature", [0, 1.5])
def test_text_is_the_commands(command, model, model_path, temperature):
    sampling = qmill.Sampling(temperature=temperature, seed=7, repeat_penalty=1.3)
    options = ["-m", model_path, "-p", "Hello", "-n", 24, "--temp", temperature, "--seed", 7]
    options += ["--repeat-penalty", 1.3, "-c", 256]
    pieces = list(model.chat("Hello", max_tokens=24, sampling=sampling))
    assert len(pieces) > 4 and "".join(pieces) + "\n" == command("run", *options)
    pieces = model.generate("Hello", max_tokens=24, sampling=sampling)
    assert "".join(pieces) + "\n" == command("run", *options, "--raw") != "\n"


def test_pieces_come_before_the_context_is_full(model_path):
    pieces = qmill.Model(model_path, context=32).generate("Hello", sampling=GREEDY)
    assert next(pieces)
    with pytest.raises(qmill.Error, match="32") as raised:
        list(pieces)
    assert raised.value.status == qmill.Status.LIMIT


def test_texts_do_not_disturb_each_other(model, model_path):
    def reply(model, prompt):
        return model.generate(prompt, max_tokens=16, sampling=GREEDY)

    prompts = ["one two three", "one two four", "one", "five"] * 2
    expected = [list(reply(qmill.Model(model_path, context=256), prompt)) for prompt in prompts]
    assert [list(reply(model, prompt)) for prompt in prompts] == expected
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda prompt: list(reply(model, prompt)), prompts)) == expected
    in_turns = itertools.zip_longest(*(reply(model, prompt) for prompt in prompts))
    assert [list(filter(None, pieces)) for pieces in zip(*in_turns, strict=True)] == expected


def test_a_generator_outlives_its_model_even_in_a_cycle(model_path):
    model = qmill.Model(model_path, context=256)
    model.cycle = model
    expected = list(model.generate("Hello", max_tokens=8, sampling=GREEDY))
    pieces = model.generate("Hello", max_tokens=8, sampling=GREEDY)
    del model
    gc.collect()
    assert list(pieces) == expected


def test_mistakes_raise_with_their_cause(model):
    with pytest.raises(qmill.Error, match="one or more messages"):
        model.chat([])
    with pytest.raises(qmill.Error, match="morse"):
        model.chat("Hi", format="morse")
    with pytest.raises(qmill.Error, match="288"):
        model.logits([288])
    with pytest.raises(ValueError, match="token"):
        model.logits([2**32])
    with pytest.raises(qmill.Error, match="temperature"):
        next(model.generate("Hi", sampling=qmill.Sampling(temperature=-1)))


def test_the_package_imports_only_numpy():
    code = "import qmill, sys; print(*{name.split('.')[0] for name in sys.modules})"
    imported = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "numpy" in imported and not imported & {"torch", "triton"}
