"""Files as other programs and other systems write them, and files that talk to the terminal."""

import numpy as np
import pytest
from support.checkpoints import edit_json
from support.models import CHATML, Model, read_tensors
from support.raw_gguf import Tensor, build, raw_model, write

MODEL = Model(tokenizer="bpe", chat_template=CHATML)
BOM = b"\xef\xbb\xbf"
CONTROLS = "\x1b]0;\x07\x9b2J\r\x7f"
ESCAPED = r"\x1b]0;\x07\xc2\x9b2J\x0d\x7f"


@pytest.fixture
def model(tmp_path):
    return MODEL.write(tmp_path / "mon modèle 模型.gguf")


def logits(qmill, path, *options):
    out = path.with_suffix(".f32")
    qmill("logits", "-m", path, "--ids", "1,2,3", "--out", out, *options)
    return out.read_bytes()


@pytest.mark.parametrize("integer", "BbHhIiQq")
def test_integer_metadata_may_have_any_width(qmill, tmp_path, integer):
    small = Model(ffn_width=96, vocab_size=100, context=100)
    found = logits(qmill, write(tmp_path, raw_model(small, integer=integer)))
    assert found == logits(qmill, small.write(tmp_path / "usual.gguf"))


@pytest.mark.parametrize("options", [[], ["--no-repack"]])
def test_tensors_may_lie_at_odd_addresses(qmill, tmp_path, options):
    found = logits(qmill, write(tmp_path, raw_model(Model(), odd=True)), *options)
    assert found == logits(qmill, Model().write(tmp_path / "usual.gguf"))


@pytest.mark.parametrize(
    "command",
    [
        ["run", "-n", 20, "--temp", 0],
        ["perplexity", "-c", 8, "-o", "json"],
        ["tokenize", "--chat"],
    ],
    ids=lambda command: command[0],
)
def test_text_saved_on_another_system_reads_the_same(qmill, model, tmp_path, command):
    text = "première ligne\nthe second\n"
    path = tmp_path / "un été.txt"
    command = [*command, "-m", model, "-f"]
    clean = qmill(*command, "-", input=text.encode())
    for ending in ("\r\n", "\r"):
        path.write_bytes(BOM + text.replace("\n", ending).encode())
        assert qmill(*command, path) == clean
    path.write_bytes(text.encode("utf-16"))
    assert "un été.txt is in UTF-16" in qmill.fails(*command, path)


def test_a_lone_cr_among_other_line_ends_is_kept_with_a_warning(qmill, model):
    command = ["tokenize", "--chat", "-m", model]
    result = qmill.attempt(*command, "-f", "-", input=b"1%\r99%\r\ndone\n")
    assert result.stdout.decode() == qmill(*command, "-p", "1%\r99%\ndone")
    assert b"standard input has both LF and lone CR" in result.stderr
    for text in (b"one\r\ntwo\r\n", b"one\rtwo\r"):
        assert qmill.attempt(*command, "-f", "-", input=text).stderr == b""


def test_a_chat_template_may_have_crlf(qmill, model, tmp_path):
    metadata = {"tokenizer.chat_template": CHATML.replace("\n", "\r\n")}
    other = MODEL.write(tmp_path / "crlf.gguf", metadata=metadata)
    command = ["tokenize", "--chat", "-p", "hello", "-m"]
    assert qmill(*command, other) == qmill(*command, model)


def test_a_safetensors_type_may_be_in_lower_case(quantize, folder):
    path = folder / "model.safetensors"
    path.write_bytes(path.read_bytes().replace(b'"F32"', b'"f32"'))
    np.testing.assert_equal(read_tensors(quantize(folder)), Model().tensors())


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"a": [1,\n2', "line 2: it ends too early"),
        ("{}, {}", "does not hold one JSON object"),
        ("{}\n\n{}", "not valid JSON: line 3"),
        ("[]", "does not hold one JSON object"),
    ],
)
def test_a_file_holds_exactly_one_json_object(refusal, folder, text, words):
    (folder / "config.json").write_text(text)
    assert words in refusal(folder)


def test_controls_in_a_message_are_escaped(qmill, refusal, folder, tmp_path):
    path = MODEL.write(tmp_path / "a.gguf", metadata={"tokenizer.ggml.pre": CONTROLS + "\n"})
    assert f"'{ESCAPED}\\n'" in qmill.fails("run", "-m", path, "-p", "a")
    edit_json(folder / "config.json", model_type=CONTROLS)
    assert f"'{ESCAPED}'" in refusal(folder)


def test_controls_in_a_tensor_name_are_escaped_in_every_report(qmill, tmp_path):
    source = write(tmp_path, build([Tensor(CONTROLS, 0, (8,), bytes(32))]))
    result = qmill.attempt("quantize", source, tmp_path / "out.gguf", "f16", "--profile", "-t", 1)
    assert ESCAPED in result.stdout.decode() and ESCAPED in result.stderr.decode()
