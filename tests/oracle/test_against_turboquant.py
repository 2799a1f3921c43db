"""TQ3_1S and TQ4_1S files pass both ways between qmill and the TurboQuant fork of llama.cpp."""

import pytest
from support.logits import qmill_logits, run_tool
from support.models import Model, nmse, read_tensors

pytestmark = pytest.mark.parametrize("kind", ["tq3_1s", "tq4_1s"])

MODEL = Model(width=256, ffn_width=256, tokenizer="bpe")


@pytest.fixture
def source(tmp_path):
    return MODEL.write(tmp_path / "source.gguf")


def fork_quantize(programs, source, kind):
    output = source.with_name(f"fork-{kind}.gguf")
    run_tool(programs / "llama-quantize", "--allow-requantize", source, output, kind, 2)
    return output


def test_the_fork_decodes_our_file_as_we_do(qmill, quantize, llama_cpp_tq, source, kind):
    ours = quantize(source, kind)
    qmill("quantize", ours, source.with_name("decoded.gguf"), "f32")
    decoded = read_tensors(source.with_name("decoded.gguf"))
    for name, values in read_tensors(fork_quantize(llama_cpp_tq, ours, "f32")).items():
        assert nmse(values, decoded[name]) < 1e-12


def test_the_fork_runs_our_file(quantize, llama_cpp_tq, source, kind):
    options = ["-p", 8, "-n", 2, "-r", 1, "-t", 1]
    assert "tg2" in run_tool(llama_cpp_tq / "llama-bench", "-m", quantize(source, kind), *options)


def test_we_run_the_forks_file(qmill, llama_cpp_tq, source, kind):
    theirs = fork_quantize(llama_cpp_tq, source, kind)
    decoded = fork_quantize(llama_cpp_tq, theirs, "f32")
    ids = range(1, 40)
    assert nmse(qmill_logits(qmill, theirs, ids), qmill_logits(qmill, decoded, ids)) < 2e-3
