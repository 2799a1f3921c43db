"""qmill run, on models whose replies are known."""

import contextlib
import os
import pty
import re
import select
import signal
import subprocess

import numpy as np
import pytest
from support.models import CHATML, Model
from support.reciter import END, ENDLESS, reciter


@pytest.fixture(scope="module")
def greeter(tmp_path_factory):
    return reciter(tmp_path_factory.mktemp("greeter"), [*"\nHi\t😀\x1b!".encode(), END])


@pytest.fixture(scope="module")
def chatterbox(tmp_path_factory):
    return reciter(tmp_path_factory.mktemp("chatterbox"), ENDLESS)


@pytest.fixture(scope="module")
def random_model(tmp_path_factory):
    path = tmp_path_factory.mktemp("random") / "random.gguf"
    return Model(tokenizer="bpe", chat_template=CHATML).write(path)


class Terminal:
    def __init__(self, process, descriptor):
        self.process = process
        self.descriptor = descriptor
        self.unread = b""

    def type(self, text):
        os.write(self.descriptor, text.encode())

    def expect(self, text):
        """Waits for `text`, and returns what came before it."""
        while text.encode() not in self.unread:
            assert select.select([self.descriptor], [], [], 60)[0], self.unread
            self.unread += os.read(self.descriptor, 4096)
        before, self.unread = self.unread.split(text.encode(), 1)
        return before.decode()

    def ask(self, line):
        """Types a line, and returns all up to the next prompt."""
        self.type(line + "\n")
        return self.expect("\n> ")


@contextlib.contextmanager
def terminal(qmill, *arguments):
    ours, theirs = pty.openpty()
    command = ["setsid", "--ctty", qmill.path, "run", *map(str, arguments)]
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        try:
            yield Terminal(process, ours)
        finally:
            process.kill()
            os.close(ours)


def prompt_tokens(report):
    return int(re.search(r"prompt: (\d+) tokens", report)[1])


def test_the_reply_goes_to_stdout_and_the_speed_to_stderr(qmill, greeter):
    result = qmill.attempt("run", "-m", greeter, "-p", "Hello")
    assert (result.returncode, result.stdout.decode()) == (0, "Hi\t😀\x1b!\n")
    speed = r"\d+ tokens, [\d.]+ tokens/s"
    assert re.fullmatch(
        rf"prompt: {speed}; generation: {speed}; drafted: \d+ tokens, \d+ accepted\n",
        result.stderr.decode(),
    )


@pytest.mark.parametrize(("limit", "text"), [(0, ""), (2, "Hi"), (6, "Hi\t"), (7, "Hi\t😀")])
def test_a_limit_never_splits_a_character(qmill, greeter, limit, text):
    assert qmill("run", "-m", greeter, "-p", "Hello", "-n", limit) == text + "\n"


def test_a_pipe_or_a_file_is_a_prompt(qmill, random_model, tmp_path):
    command = ["run", "-m", random_model, "-n", 20, "--temp", 0]
    expected = qmill(*command, "-p", "one\ntwo")
    (tmp_path / "prompt").write_bytes(b"one\ntwo\r\n")
    assert qmill(*command, input=b"one\ntwo\n") == expected
    assert qmill(*command, "-f", tmp_path / "prompt") == expected
    assert "the prompt is empty" in qmill.fails(*command)


def test_raw_takes_a_prompt_with_its_own_markers(qmill, random_model):
    command = ["run", "-m", random_model, "-n", 20, "--temp", 0]
    prompt = "<|im_start|>system\nS<|im_end|>\n<|im_start|>user\nU<|im_end|>\n"
    prompt += "<|im_start|>assistant\n"
    assert qmill(*command, "--raw", "-p", prompt) == qmill(*command, "-sys", "S", "-p", "U")
    assert "--raw takes no" in qmill.fails(*command, "--raw", "-sys", "S", code=2)


def test_the_sampling_flags_take_effect(qmill, random_model):
    def reply(*flags):
        return qmill("run", "-m", random_model, "-p", "Hello", "-n", 30, *flags)

    greedy = reply("--temp", 0)
    assert reply("--seed", 1) == reply("--seed", 1)
    assert len({greedy, reply("--seed", 1), reply("--seed", 2)}) == 3
    assert reply("--top-k", 1) == reply("--top-p", 0) == reply("--min-p", 1) == greedy
    assert reply("--temp", 0, "--repeat-penalty", 5) != greedy


def test_a_prompt_past_the_context_gives_one_message(qmill, greeter):
    message = qmill.fails("run", "-m", greeter, "--raw", "-p", "x" * 33, "-c", 32)
    assert "33 tokens, but the context holds 32" in message and "-c" in message


def test_a_full_context_keeps_the_reply_and_says_what_to_do(qmill, chatterbox):
    command = ["run", "-m", chatterbox, "--raw", "-p", "a", "-c", 6]
    result = qmill.attempt(*command)
    assert (result.returncode, result.stdout) == (1, b"bcabca\n")
    assert b"context of 6 tokens is full; run with a larger -c" in result.stderr
    assert qmill(*command, "-n", 6) == "bcabca\n"


def test_an_unknown_template_says_what_to_do(qmill, tmp_path):
    model = reciter(tmp_path, ENDLESS, chat_template="{% include 'other' %}")
    command = ["run", "-m", model, "-p", "b", "-n", 2]
    message = qmill.fails(*command)
    assert "--chat-template" in message and "--raw" in message
    assert qmill(*command, "--chat-template", "chatml") == "ab\n"
    assert qmill(*command, "--raw") == "ca\n"
    assert "llama3" in qmill.fails(*command, "--chat-template", "other", code=2)


def test_a_model_with_no_template_continues_the_text(qmill, tmp_path):
    command = ["run", "-m", reciter(tmp_path, ENDLESS, chat_template=None), "-p", "b", "-n", 2]
    result = qmill.attempt(*command)
    assert result.stdout == b"ca\n" and b"no chat template" in result.stderr
    assert "--chat-template" in qmill.fails(*command, "-sys", "Be brief.")


def test_a_model_that_cannot_give_text_is_refused(qmill, tmp_path):
    def complaint(model, **changes):
        return qmill.fails("run", "--raw", "-p", "a", "-m", model.write(tmp_path / "m", **changes))

    assert "'qmill bench'" in complaint(Model())
    assert "token_embd.weight" in complaint(Model(tokenizer="bpe", vocab_size=256))
    broken = {"output_norm.weight": np.full(64, np.nan, np.float32)}
    assert "NaN" in complaint(Model(tokenizer="bpe"), tensors=broken)


def test_a_full_disk_stops_the_reply(qmill, chatterbox):
    with open("/dev/full", "wb") as full:
        command = [qmill.path, "run", "-m", chatterbox, "-p", "Hello"]
        result = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert result.returncode == 1
    assert result.stderr == "qmill: cannot write to standard output: No space left on device\n"


def test_a_chat_escapes_controls_and_computes_each_turn_once(qmill, greeter):
    with terminal(qmill, "-m", greeter, "-sys", "Be very, very brief.") as chat:
        chat.expect("\n> ")
        first = chat.ask("Hello")
        assert "Hi\t😀\\x1b!\r\n" in first
        assert prompt_tokens(chat.ask("Hello")) < prompt_tokens(first) - 20
        chat.type("\x04")
        assert chat.process.wait(60) == 0


def test_a_chat_remembers_until_it_is_cleared(qmill, greeter):
    with terminal(qmill, "-m", greeter, "-c", 48) as chat:
        chat.expect("\n> ")
        assert "Hi" in chat.ask("Hello")
        assert "type /clear" in chat.ask("Hello")
        chat.ask("/clear")
        assert "Hi" in chat.ask("Hello")
        chat.type("/exit\n")
        assert chat.process.wait(60) == 0


def test_ctrl_c_stops_a_reply_and_the_chat_goes_on(qmill, chatterbox):
    with terminal(qmill, "-m", chatterbox, "-c", 1 << 16) as chat:
        chat.expect("\n> ")
        for _ in range(2):
            chat.type("Hello\n")
            chat.expect("abc")
            chat.type("\x03")
            assert "full" not in chat.expect("\n> ")
        chat.type("/exit\n")
        assert chat.process.wait(60) == 0


def test_ctrl_c_stops_a_long_prompt(qmill, chatterbox):
    with terminal(qmill, "-m", chatterbox, "-c", 1 << 16, "-p", "x" * 60000) as run:
        run.expect("reading the prompt")
        run.type("\x03")
        assert prompt_tokens(run.expect("generation: 0 tokens")) < 60000
        assert run.process.wait(60) == 128 + signal.SIGINT
