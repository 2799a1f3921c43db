"""With the plugin, llama-server's answer does not depend on what else it does."""

import random
import string
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace

import pytest
from support.architectures import make
from support.llama_server import post, serving
from support.plugin import DENSE, SUMMARY, write_gemma3
from support.random_checkpoints import save

MODEL = replace(DENSE, matrix_type="q8_0")
OTHERS = 7


def random_ids(seed, count):
    return random.Random(seed).choices(range(10, 250), k=count)


# The reply crosses the edge of one of attention's chunks.
PROMPT = random_ids(0, 230)


def complete(port, prompt, count=60, cached=False):
    """The tokens, the probabilities of each, and the timings."""
    body = {"prompt": prompt, "n_predict": count, "temperature": 0, "n_probs": 4}
    body |= {"cache_prompt": cached, "ignore_eos": True, "return_tokens": True, "stream": False}
    body["logit_bias"] = [[letter, 100] for letter in string.ascii_letters]  # no broken UTF-8
    reply = post(port, "/completion", body)
    chances = [place["top_logprobs"] for place in reply["completion_probabilities"]]
    assert len(reply["tokens"]) == count
    return reply["tokens"], chances, reply["timings"]


@contextmanager
def crowd(port):
    """Others come and go, so that the free cells of a unified cache are scattered."""
    leaving = threading.Event()

    def visit(seed):
        choices = random.Random(seed)
        while not leaving.is_set():
            prompt = random_ids(choices.random(), choices.randint(5, 120))
            complete(port, prompt, choices.randint(3, 30))

    with ThreadPoolExecutor(OTHERS) as pool:
        visitors = [pool.submit(visit, seed) for seed in range(OTHERS)]
        try:
            yield
        finally:
            leaving.set()
        for visitor in visitors:
            visitor.result()


def find_differences(port):
    first = complete(port, PROMPT)
    follow_up = PROMPT + first[0] + random_ids(1, 9)
    second = complete(port, follow_up, 20)
    same = {}
    with crowd(port):
        for turn in range(3):
            same[f"among others {turn}"] = complete(port, PROMPT)[:2] == first[:2]
            *again, timings = complete(port, follow_up, 20, cached=True)
            same[f"from the cache {turn}"] = again == list(second[:2])
    complete(port, PROMPT)
    *again, timings = complete(port, follow_up, 20, cached=True)
    assert timings["cache_n"] > len(PROMPT)
    same["from the cache, alone"] = again == list(second[:2])
    return [name for name, is_same in same.items() if not is_same]


def server(programs, model, *options):
    sizes = ["-c", 4096, "-np", OTHERS + 1, "-t", 2]
    return [programs / "llama-server", "-m", model, *sizes, *options]


def assert_attention_was_taken(log):
    printed = log.read_text(errors="replace")
    assert SUMMARY.search(printed) and "left to ggml: FLASH_ATTN_EXT" not in printed


@pytest.mark.parametrize(
    ("write", "options"),
    [
        (MODEL.write, ["--kv-unified"]),
        (MODEL.write, ["--no-kv-unified"]),
        (MODEL.write, ["--kv-unified", "-ctk", "q8_0", "-ctv", "q8_0"]),
        (lambda path: write_gemma3(path, window=100), ["--kv-unified"]),
    ],
    ids=["unified", "separate", "q8_0", "window"],
)
def test_the_answer_is_the_same_under_load(with_qmill, llama_cpp, tmp_path, write, options):
    command = with_qmill + server(llama_cpp, write(tmp_path / "model.gguf"), *options)
    with serving(command, tmp_path / "log") as port:
        assert find_differences(port) == []
    assert_attention_was_taken(tmp_path / "log")


def test_the_same_goes_for_experts_and_recurrent_states(with_qmill, llama_cpp, quantize, tmp_path):
    save(make("qwen35moe", {"max_position_embeddings": 512}), tmp_path)
    command = with_qmill + server(llama_cpp, quantize(tmp_path), "--kv-unified")
    with serving(command, tmp_path / "log") as port:
        assert find_differences(port) == []


def test_without_the_plugin_it_is_not(llama_cpp, tmp_path):
    command = server(llama_cpp, MODEL.write(tmp_path / "model.gguf"), "--kv-unified")
    with serving(command, tmp_path / "log") as port:
        assert find_differences(port) != []


def test_the_answer_is_the_same_with_speculation(with_qmill, llama_cpp, quantize, tmp_path):
    model = MODEL.write(tmp_path / "model.gguf")
    command = with_qmill + server(llama_cpp, model, "--kv-unified")
    with serving(command, tmp_path / "log") as port:
        tokens, chances, _ = complete(port, PROMPT)
    draft = ["-md", quantize(model, "q4_0"), "--spec-type", "draft-simple", "--spec-draft-p-min", 0]
    with serving(command + draft, tmp_path / "log") as port, crowd(port):
        guessed, given, timings = complete(port, PROMPT)
    assert guessed == tokens and 0 < timings["draft_n_accepted"] < timings["draft_n"]
    # The server gives no probabilities for the tokens of a pass that checked guesses.
    assert given[0] == chances[0]
    assert all(own in ([], wanted) for own, wanted in zip(given, chances, strict=True))


def test_a_shifted_context_is_taken_and_agrees(with_qmill, llama_cpp, tmp_path):
    model = DENSE.write(tmp_path / "model.gguf")
    command = [llama_cpp / "llama-server", "-m", model, "-c", 256, "-np", 1, "--context-shift"]
    replies = []
    for launcher in ([], with_qmill):
        with serving(launcher + command, tmp_path / "log") as port:
            replies.append(complete(port, PROMPT, 40))
    assert replies[0][0] == replies[1][0]
    stock, ours = ([place[0]["logprob"] for place in reply[1]] for reply in replies)
    assert ours == pytest.approx(stock, abs=0.02)
    assert_attention_was_taken(tmp_path / "log")


def test_a_real_model_answers_four_chats_at_once(with_qmill, llama_cpp, demo_model, tmp_path):
    def ask(land):
        messages = [{"role": "user", "content": f"What is the capital of {land}?"}]
        body = {"messages": messages, "temperature": 0, "max_tokens": 24}
        return post(port, "/v1/chat/completions", body)["choices"][0]["message"]["content"]

    capitals = {"France": "Paris", "Japan": "Tokyo", "Italy": "Rome", "Germany": "Berlin"}
    command = [*with_qmill, llama_cpp / "llama-server", "-m", demo_model("q8_0"), "-c", 2048]
    with serving(command, tmp_path / "log") as port, ThreadPoolExecutor(4) as pool:
        for capital, reply in zip(capitals.values(), pool.map(ask, capitals), strict=True):
            assert capital in reply
    assert SUMMARY.search((tmp_path / "log").read_text())
