"""qmill run: what a file says of how a reply is picked, shown and ended."""

import json

import gguf
import pytest
from support.checkpoints import write_json
from support.models import CHATML, Model, bpe_tokens, read_metadata
from support.reciter import END, reciter

RANDOM = Model(tokenizer="bpe", chat_template=CHATML)


def tokens_of(qmill, model, *options):
    command = ["run", "-m", model, "-p", "Hi", "-n", 16, "-o", "json", *options]
    return json.loads(qmill(*command))["tokens"]


def test_the_files_sampling_is_the_default_and_options_override_it(qmill, tmp_path):
    plain = RANDOM.write(tmp_path / "plain.gguf")
    keys = {"general.sampling.temp": 1.5, "general.sampling.top_k": 3}
    advised = RANDOM.write(tmp_path / "advised.gguf", metadata=keys)
    wanted = tokens_of(qmill, plain, "-s", 1, "--temp", 1.5, "--top-k", 3)
    assert tokens_of(qmill, advised, "-s", 1) == wanted != tokens_of(qmill, plain, "-s", 1)
    usual = ["-s", 1, "--temp", 0.8, "--top-k", 40]
    assert tokens_of(qmill, advised, *usual) == tokens_of(qmill, plain, "-s", 1)


def test_a_step_that_qmill_lacks_is_warned_of(qmill, tmp_path):
    model = RANDOM.write(tmp_path / "bad.gguf", metadata={"general.sampling.penalty_repeat": 0.0})
    result = qmill.attempt("run", "-m", model, "-p", "a", "-n", 1)
    assert result.returncode == 0 and b"general.sampling.penalty_repeat" in result.stderr
    model = RANDOM.write(tmp_path / "model.gguf", metadata={"general.sampling.mirostat": 2})
    assert (
        b"general.sampling.mirostat" in qmill.attempt("run", "-m", model, "-p", "a", "-n", 1).stderr
    )


def test_the_import_keeps_sampling_and_licence(qmill, folder, tmp_path):
    advice = {"temperature": 0.5, "top_k": 20, "top_p": None, "no_repeat_ngram_size": 3}
    write_json(folder / "generation_config.json", advice)
    (folder / "README.md").write_bytes(b"---\r\nlicense: 'apache-2.0'\r\n---\r\nlicense: no\r\n")
    result = qmill.attempt("quantize", folder, tmp_path / "out.gguf", "f32")
    assert b"no_repeat_ngram_size" in result.stderr
    metadata = read_metadata(tmp_path / "out.gguf")
    assert (metadata["general.sampling.temp"], metadata["general.sampling.top_k"]) == (0.5, 20)
    assert "general.sampling.top_p" not in metadata
    assert metadata["general.license"] == "apache-2.0"


def reciter_of(folder, special, script):
    """Recites a script of letters and of the control tokens in `special`."""
    tokens = read_metadata(reciter(folder, []))["tokenizer.ggml.tokens"]
    tokens[END + 1 : END + 1 + len(special)] = special
    kinds = [gguf.TokenType.NORMAL] * len(bpe_tokens())
    kinds += [gguf.TokenType.CONTROL] * (len(tokens) - len(kinds))
    metadata = {"tokenizer.ggml.tokens": tokens, "tokenizer.ggml.token_type": kinds}
    return reciter(folder, [ord("\n"), *map(tokens.index, script), END], metadata=metadata)


def test_reasoning_shows_and_other_control_tokens_need_special(qmill, tmp_path):
    special = ["<think>", "</think>", "<|hidden|>"]
    model = reciter_of(tmp_path, special, ["<think>", "A", "</think>", "<|hidden|>", "B"])
    assert qmill("run", "-m", model, "-p", "?") == "<think>A</think>B\n"
    assert qmill("run", "-m", model, "-p", "?", "--special") == "<think>A</think><|hidden|>B\n"


@pytest.mark.parametrize("end", ["<|fim_pad|>", "<|file_sep|>", "<end_of_turn>", "<|return|>"])
def test_every_end_token_ends_a_reply(qmill, tmp_path, end):
    assert qmill("run", "-m", reciter_of(tmp_path, [end], ["A", end, "B"]), "-p", "?") == "A\n"


def test_reasoning_that_the_template_lacks_is_warned_of(qmill, tmp_path):
    command = ["run", "-m", RANDOM.write(tmp_path / "model.gguf"), "-p", "a", "-n", 1]
    assert b"changes nothing" in qmill.attempt(*command, "--reasoning", "off").stderr


def test_a_continued_reply_keeps_its_first_space(qmill, tmp_path):
    tokens = ["▁", "<unk>", *(f"<0x{byte:02X}>" for byte in range(256))]
    kinds = [gguf.TokenType.NORMAL, gguf.TokenType.UNKNOWN] + [gguf.TokenType.BYTE] * 256
    vocabulary = {"model": "llama", "tokens": tokens, "token_type": kinds, "scores": [0.0] * 258}
    vocabulary |= {"bos_token_id": 1, "eos_token_id": 1, "unknown_token_id": 1}
    metadata = {f"tokenizer.ggml.{key}": value for key, value in vocabulary.items()}
    metadata["tokenizer.chat_template"] = CHATML
    model = Model(vocab_size=258).write(tmp_path / "model.gguf", metadata=metadata)
    command = ["run", "-m", model, "--messages", "-", "-n", 2, "-l", "0+100"]
    for last, wanted in [("user", " \n"), ("assistant", "  \n")]:
        messages = [{"role": "user", "content": "a"}, {"role": last, "content": "b"}]
        assert qmill(*command, input=json.dumps(messages).encode()) == wanted


def test_a_conversation_in_json_is_answered(qmill, tmp_path):
    model = RANDOM.write(tmp_path / "model.gguf")
    messages = [{"role": "system", "content": "Go."}, {"role": "user", "content": "Hi"}]
    command = ["run", "-m", model, "-n", 16, "-s", 1, "-o", "json", "--messages", "-"]
    reply = json.loads(qmill(*command, input=json.dumps(messages).encode()))
    assert reply["tokens"] == tokens_of(qmill, model, "-s", 1, "-sys", "Go.")
