"""What a reply offers an application."""

import asyncio
import json
import threading

import jsonschema
import numpy as np
import pytest
import qmill
from support.models import CHATML, Model
from support.reciter import END, ENDLESS, reciter

GREEDY = qmill.Sampling(temperature=0)


@pytest.fixture
def model(model_path):
    return qmill.Model(model_path, context=256)


@pytest.fixture
def chatterbox(tmp_path):
    return qmill.Model(reciter(tmp_path, ENDLESS), context=1 << 16)


def test_a_reply_says_why_it_ended_and_counts_its_tokens(chatterbox, tmp_path):
    reply = chatterbox.generate("xa", max_tokens=5)
    assert reply.finish_reason is None and "".join(reply) == "bcabc"
    assert (reply.finish_reason, reply.prompt_tokens) == ("max_tokens", 2)
    assert reply.tokens == list(b"bcabc")
    reply = chatterbox.generate("xabca", stop=["x", "cab"])
    assert ("".join(reply), reply.finish_reason, reply.reused_tokens) == ("b", "stop", 4)
    assert list(chatterbox.generate("a", max_tokens=0)) == []
    (tmp_path / "other").mkdir()
    reply = qmill.Model(reciter(tmp_path / "other", [*b"\nHi", END])).chat("Hello")
    assert ("".join(reply), reply.finish_reason) == ("Hi", "end")


def test_a_prompt_may_be_tokens_or_have_special_ones(model):
    messages = [{"role": "user", "content": "U"}]
    text = "<|im_start|>user\nU<|im_end|>\n<|im_start|>assistant\n"
    options = {"max_tokens": 12, "sampling": GREEDY}
    wanted = list(model.chat(messages, **options))
    assert (
        list(model.generate(np.array(model.tokenizer.encode_chat(messages)), **options)) == wanted
    )
    assert list(model.generate(text, parse_special=True, **options)) == wanted
    assert list(model.generate(text, **options)) != wanted


def test_logprobs_are_the_models_whatever_the_bias(model):
    reply = model.generate([1, 2], max_tokens=4, logprobs=2, logit_bias={65: 100})
    assert "".join(reply) == "AAAA"
    rows = model.logits([1, 2, *reply.tokens])[1:-1].astype(np.float64)
    for row, found in zip(rows - np.log(np.exp(rows).sum(1))[:, None], reply.logprobs, strict=True):
        assert found.logprob == pytest.approx(row[65], abs=1e-5)
        assert list(found.alternatives) == list((-row).argsort()[:2])


def test_a_mask_sees_each_token_once_and_its_error_reaches_the_reader(chatterbox):
    seen = []

    def mask(tokens):
        seen.append(bytes(tokens))
        if len(tokens) == 40:
            raise KeyError("mine")
        return np.arange(288) != (ord("a") if len(tokens) == 38 else 0)

    reply = chatterbox.generate("abcabca", mask=mask, logit_bias={ord("z"): 9}, sampling=GREEDY)
    with pytest.raises(KeyError, match="mine"):
        list(reply)
    assert bytes(reply.tokens[:39]) == b"bca" * 12 + b"bcz"
    assert seen == [bytes(reply.tokens[:count]) for count in range(41)]
    with pytest.raises(TypeError, match="288 bools"):
        next(chatterbox.generate("a", mask=lambda _: [1, 2]))


@pytest.mark.parametrize("seed", range(4))
def test_a_random_model_keeps_to_a_schema(model, seed):
    fields = {"name": {"type": "string", "maxLength": 5}, "kind": {"enum": ["é", "the"]}}
    schema = {"type": "object", "properties": fields, "required": list(fields)}
    schema["additionalProperties"] = False
    openai = {"type": "json_schema", "json_schema": {"name": "thing", "schema": schema}}
    sampling = qmill.Sampling(seed=seed)
    reply = model.chat("Hi", response_format=openai if seed % 2 else schema, sampling=sampling)
    jsonschema.validate(json.loads("".join(reply)), schema)
    assert reply.finish_reason == "end"


def test_a_bad_schema_is_refused(model):
    with pytest.raises(ValueError, match="response_format.*thing"):
        next(model.chat("Hi", response_format={"type": "thing"}))


@pytest.mark.parametrize("prompt", ["a", "x" * 60000], ids=["generating", "reading"])
def test_another_thread_can_cancel(chatterbox, prompt):
    reply = chatterbox.generate(prompt)
    threading.Timer(0.05, reply.cancel).start()
    list(reply)
    assert reply.finish_reason == "cancelled" and (prompt == "a" or reply.tokens == [])


def test_a_prompt_that_is_too_long_is_refused(model):
    with pytest.raises(qmill.Error, match="300 tokens, but the context holds 256") as raised:
        next(model.generate("x" * 300))
    assert raised.value.status == qmill.Status.LIMIT


def test_a_reply_closes_like_a_generator(chatterbox):
    reply = chatterbox.generate("a")
    assert iter(reply) is reply and next(reply) == "b"
    reply.close()
    assert list(reply) == [] and reply.finish_reason == "cancelled"


def test_more_open_replies_than_the_cache_holds_all_finish(model_path):
    model = qmill.Model(model_path, context=256, cache_tokens=512)
    replies = [model.generate(f"{i}", max_tokens=40, sampling=GREEDY) for i in range(40)]
    firsts = [next(reply) for reply in replies]
    for i, (first, reply) in enumerate(zip(firsts, replies, strict=True)):
        assert [first, *reply] == list(model.generate(f"{i}", max_tokens=40, sampling=GREEDY))


def test_asyncio_gets_the_same_texts(model):
    def reply(number):
        return model.chat(str(number), max_tokens=20, sampling=qmill.Sampling(seed=number))

    async def text_of(number):
        return [piece async for piece in reply(number)]

    async def all_texts():
        return await asyncio.gather(*map(text_of, range(12)))

    assert asyncio.run(all_texts()) == [list(reply(number)) for number in range(12)]


def test_a_draft_model_changes_no_text(model, model_path, tmp_path):
    small = Model(tokenizer="bpe", chat_template=CHATML, layers=1).write(tmp_path / "small.gguf")
    options = {"max_tokens": 60, "sampling": qmill.Sampling(seed=1)}
    drafted = qmill.Model(model_path, context=256, draft=small)
    assert list(drafted.chat("Hi", **options)) == list(model.chat("Hi", **options))


@pytest.mark.parametrize(
    ("messages", "cause"),
    [
        ({"role": "user", "content": "Hi"}, "a list of dicts, not dict"),
        (None, "a list of dicts, not NoneType"),
        (["Hi"], "message 0 must be a dict"),
        ([{"role": "user"}], 'message 0 has no "content"'),
        ([{"content": "Hi"}], 'message 0 has no "role"'),
        ([{"role": "user", "content": 1}], "must be a str, not int"),
    ],
)
def test_a_malformed_message_is_a_type_error(model, messages, cause):
    with pytest.raises(TypeError, match=cause):
        model.chat(messages)


def test_an_unknown_option_is_a_type_error(model):
    with pytest.raises(TypeError, match="max_token'"):
        model.chat("Hi", max_token=3)


def test_a_template_gets_tools_variables_and_content_lists(model):
    template = "{{ tools[0].name }} {{ mood }} {{ messages[0].content[0].text }}"
    messages = [{"role": "tool", "content": [{"type": "text", "text": "42"}]}]
    given = {"template": template, "tools": [{"name": "add"}], "variables": {"mood": "calm"}}
    assert model.tokenizer.decode(model.tokenizer.encode_chat(messages, **given)) == "add calm 42"
    assert model.chat(messages, **given).prompt_tokens == len("add calm 42")


def test_the_file_decides_what_sampling_leaves_open(tmp_path):
    def text(model, **fields):
        return "".join(
            model.generate("a", max_tokens=16, sampling=qmill.Sampling(seed=1, **fields))
        )

    shape = Model(tokenizer="bpe", chat_template=CHATML)
    plain = qmill.Model(shape.write(tmp_path / "plain.gguf"))
    advised = qmill.Model(shape.write(tmp_path / "k.gguf", metadata={"general.sampling.top_k": 1}))
    assert text(advised) == text(plain, temperature=0) == text(plain, top_p=0) != text(plain)
    assert text(advised, top_k=40) == text(plain)
