"""qmill run: where its prompt and its model come from, drafts, and what shapes a reply."""

import json
import os
import shlex

import numpy as np
import pytest
from support.logits import qmill_logits
from support.models import CHATML, Model
from support.reciter import ENDLESS, reciter

RANDOM = Model(tokenizer="bpe", chat_template=CHATML)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return RANDOM.write(tmp_path_factory.mktemp("options") / "random.gguf")


@pytest.fixture(scope="module")
def reply(qmill, model):
    def run(*flags, **options):
        return json.loads(qmill("run", "-m", model, "-n", 20, "-o", "json", *flags, **options))

    return run


def test_a_question_follows_a_file_or_standard_input(reply, tmp_path):
    wanted = reply("--seed", 1, "-p", "one\ntwo\n\nWhy?")["tokens"]
    (tmp_path / "file").write_bytes(b"\xef\xbb\xbfone\r\ntwo\r\n")
    assert reply("--seed", 1, "-p", "Why?", "-f", tmp_path / "file")["tokens"] == wanted
    assert reply("--seed", 1, "-p", "Why?", "-f", "-", input=b"one\ntwo")["tokens"] == wanted


def test_text_on_a_pipe_beside_a_prompt_is_left_with_a_warning(qmill, model, tmp_path):
    command = ["run", "-m", model, "-p", "Why?", "-n", 2]
    reader, writer = os.pipe()
    with open(writer, "w") as pipe:
        pipe.write("a document")  # before qmill starts, since it does not wait
    with open(reader) as pipe:
        assert qmill.attempt(*command, stdin=pipe).stderr.count(b"'-f -'") == 1
    assert b"warning" not in qmill.attempt(*command, input=b"").stderr
    (tmp_path / "list").write_text("the next question")
    with open(tmp_path / "list") as waiting:
        qmill(*command, stdin=waiting)
        assert waiting.read() == "the next question"


def test_logprobs_and_penalties_follow_from_the_logits(qmill, model, reply):
    prompt = [5, 6, 5, 7]
    flags = ["--presence-penalty", 0.7, "--frequency-penalty", 0.4, "-l", "9+3", "-l", "5-inf"]
    found = reply("--ids", "5,6,5,7", "--temp", 0, "--logprobs", 3, *flags)
    ids = prompt + found["tokens"]
    rows = qmill_logits(qmill, model, ids).astype(np.float64)
    assert len(found["logprobs"]) == 20 and 9 in found["tokens"]
    for at, entry in enumerate(found["logprobs"], len(prompt)):
        logprobs = rows[at - 1] - np.log(np.exp(rows[at - 1]).sum())
        counts = np.bincount(ids[:at], minlength=len(logprobs))
        scores = logprobs - 0.7 * (counts > 0) - 0.4 * counts
        scores[[9, 5]] += [3, -np.inf]
        assert entry["token"] == ids[at] == scores.argmax()
        assert [other["token"] for other in entry["alternatives"]] == list(
            (-logprobs).argsort()[:3]
        )
        for one in (entry, *entry["alternatives"]):
            assert one["logprob"] == pytest.approx(logprobs[one["token"]], abs=1e-5)


@pytest.mark.parametrize(
    ("stops", "text", "reason"),
    [
        (["ca"], "ab", "stop"),
        (["abcabd"], "abcabcab", "max_tokens"),
        (["cab", "bcab"], "a", "stop"),
        (["abcabd", "cabc"], "ab", "stop"),
    ],
)
def test_a_reply_ends_before_its_first_stop_string(qmill, tmp_path, stops, text, reason):
    flags = [word for stop in stops for word in ("--stop", stop)]
    command = ["run", "-m", reciter(tmp_path, ENDLESS), "-p", "Hello", "-n", 8, *flags]
    assert qmill(*command) == text + "\n"
    assert json.loads(qmill(*command, "-o", "json"))["finish_reason"] == reason


def test_lookup_guesses_a_repeating_text_unless_it_is_off(qmill, tmp_path):
    command = ["run", "-m", reciter(tmp_path, ENDLESS), "-p", "Hi", "-n", 600, "-o", "json"]
    plain, guessed = (json.loads(qmill(*command, *flags)) for flags in (["--draft-max", 0], []))
    assert plain["text"] == guessed["text"] == "abc" * 200
    assert plain["drafted"] == 0 < guessed["accepted"] <= guessed["drafted"]


@pytest.mark.parametrize("vocab_size", [268, 288, 320])
def test_a_draft_model_may_differ_in_padding(reply, tmp_path, vocab_size):
    draft = Model(tokenizer="bpe", layers=1, vocab_size=vocab_size).write(tmp_path / "draft.gguf")
    flags = ["-p", "Hello", "--seed", 3, "--temp", 2, "--top-k", 0, "-n", 100]
    assert reply(*flags, "-md", draft)["tokens"] == reply(*flags, "--draft-max", 0)["tokens"]


def test_another_vocabulary_is_refused_with_the_difference(qmill, model, tmp_path):
    def complaint(draft, token):
        tokens = draft.metadata()["tokenizer.ggml.tokens"]
        kinds = draft.metadata()["tokenizer.ggml.token_type"]
        tokens[token], kinds[token] = "<|other|>", 3
        changes = {"tokenizer.ggml.tokens": tokens, "tokenizer.ggml.token_type": kinds}
        path = draft.write(tmp_path / "draft.gguf", metadata=changes)
        return qmill.fails("run", "-m", model, "-md", path, "-p", "Hello")

    assert "token 266 is '<|other|>', and the model's is '<|im_start|>'" in complaint(RANDOM, 266)
    assert "320 tokens and the model 288" in complaint(Model(tokenizer="bpe", vocab_size=320), 300)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["-l", "15"], "signed number"),
        (["-l", "15+inf"], "signed number"),
        (["--logprobs", 1], "needs -o json"),
        (["--ids", "1"], "whole prompt"),
        (["-hf", "a/b"], "either --model or -hf"),
        (["--draft-max", 65], "64"),
    ],
)
def test_a_misused_flag_is_named(qmill, model, flags, cause):
    assert cause in qmill.fails("run", "-m", model, "-p", "Hello", *flags, code=2)


@pytest.fixture
def hub(tmp_path, model):
    """A cache with one model's files under several names, and the variable that names it."""
    repo = tmp_path / "my cache/models--some--Model-GGUF"
    files = ["new/model-q4_k_m.gguf", "new/mmproj-Q8_0.gguf", "old/Q6_K/Model-Q6_K.gguf"]
    files += ["new/A-Q5_0.gguf", "new/B-Q5_0.gguf", "new/Model-IQ4_0.gguf"]
    for name in files:
        (repo / "snapshots" / name).parent.mkdir(parents=True, exist_ok=True)
        (repo / "snapshots" / name).symlink_to(model)
    (repo / "refs").mkdir()
    (repo / "refs/main").write_text("new")
    return {"HF_HUB_CACHE": str(repo.parent)}


@pytest.mark.parametrize("tag", ["", ":Q4_K_M", ":q6_k"])
def test_a_model_is_found_in_the_hub_cache(qmill, model, hub, tag):
    flags = ["-p", "Hello", "-n", 8, "--seed", 1]
    found = qmill("run", "-hf", "some/Model-GGUF" + tag, *flags, env=hub)
    assert found == qmill("run", "-m", model, *flags)


def test_a_model_that_is_not_in_the_hub_cache_gets_its_command(qmill, model, hub):
    def complaint(name, *flags):
        return qmill.fails("run", "-hf", name, "-p", "Hello", *flags, env=hub)

    for kind in ("Q8_0", "Q4_0"):
        line = shlex.split(complaint(f"some/Model-GGUF:{kind}").split("with: ")[1])
        assert line[:5] == ["hf", "download", "some/Model-GGUF", "--include", f"*{kind}*.gguf"]
    assert "name one with -m" in complaint("some/Model-GGUF:Q5_0")
    for name in ("some", "some/x;rm", "some/x:'", "--a/b", "some/x:"):
        assert "takes OWNER/REPO" in complaint(name)
    before = model.read_bytes()
    assert "part of the source" in complaint("some/Model-GGUF", "--trace", model)
    assert model.read_bytes() == before
