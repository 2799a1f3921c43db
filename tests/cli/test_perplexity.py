"""qmill perplexity, against NumPy's arithmetic on the output of qmill logits."""

import json

import numpy as np
import pytest
from support.models import Model
from support.text import tokenize, varied_text

MODEL = Model(tokenizer="bpe", context=1024)
TEXT = varied_text(1, 400).replace("\r\n", "\n") + "."
BOS = MODEL.metadata()["tokenizer.ggml.bos_token_id"]


@pytest.fixture
def text(tmp_path):
    path = tmp_path / "text"
    path.write_bytes(TEXT.encode() + b"\n")
    return path


def predictions(qmill, model, chunks):
    """Log probabilities at each chunk's scored positions."""
    rows = []
    for chunk in chunks:
        out = model.with_suffix(".f32")
        qmill("logits", "-m", model, "--ids", ",".join(map(str, chunk)), "--out", out)
        rows.append(np.fromfile(out, np.float32).reshape(len(chunk), -1)[len(chunk) // 2 : -1])
    logits = np.concatenate(rows).astype(np.float64)
    return logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))


def cut(tokens, context):
    return np.array(tokens[: len(tokens) // context * context]).reshape(-1, context)


def measure(qmill, model, text, *options):
    return json.loads(qmill("perplexity", "-m", model, "-f", text, "-o", "json", *options))


@pytest.mark.parametrize(("context", "add_bos"), [(255, False), (256, True), (600, False)])
def test_the_second_half_of_each_chunk_is_scored(qmill, tmp_path, text, context, add_bos):
    model = MODEL.write(tmp_path / "m.gguf", metadata={"tokenizer.ggml.add_bos_token": add_bos})
    chunks = cut(tokenize(qmill, model, TEXT, "--add-special"), context)
    if add_bos:
        chunks[:, 0] = BOS
    targets = chunks[:, context // 2 + 1 :].ravel()
    surprise = -predictions(qmill, model, chunks)[np.arange(len(targets)), targets]
    perplexity = np.exp(surprise.mean())
    expected = {
        "perplexity": perplexity,
        "perplexity_error": perplexity * surprise.std(ddof=1) / len(targets) ** 0.5,
        "scored_tokens": len(targets),
        "chunks": len(chunks),
        "context": context,
    }
    assert measure(qmill, model, text, "-c", context) == pytest.approx(expected, rel=1e-5)


def test_a_base_model_gives_divergence_and_agreement(qmill, tmp_path, text):
    base = MODEL.write(tmp_path / "base.gguf")
    changed = {"output_norm.weight": np.ones(MODEL.width, np.float32)}
    model = MODEL.write(tmp_path / "m.gguf", tensors=changed)
    chunks = cut(tokenize(qmill, model, TEXT), 128)[:2]
    ours, theirs = predictions(qmill, model, chunks), predictions(qmill, base, chunks)

    options = ["-c", 128, "--chunks", 2]
    result = measure(qmill, model, text, *options, "--kl-base", base)
    divergence = (np.exp(theirs) * (theirs - ours)).sum(axis=1).mean()
    assert result["kl_divergence"] == pytest.approx(divergence, rel=1e-4)
    assert result["top1_agreement"] == pytest.approx((ours.argmax(1) == theirs.argmax(1)).mean())
    assert result["base_perplexity"] == measure(qmill, base, text, *options)["perplexity"]

    report = qmill("perplexity", "-m", base, "-f", text, *options, "--kl-base", base)
    assert "KL divergence: 0 +/- 0\ntop-1 agreement: 1 +/- 0\nscored: 126 tokens" in report


def test_what_cannot_be_measured_is_refused(qmill, tmp_path, text):
    command = ["perplexity", "-f", text, "-m", MODEL.write(tmp_path / "m.gguf")]
    assert "fewer than one chunk of 100000" in qmill.fails(*command, "-c", 100000)
    other = MODEL.write(tmp_path / "other.gguf", metadata={"tokenizer.ggml.merges": ["h e"]})
    assert "different vocabularies" in qmill.fails(*command, "--kl-base", other)
    broken = {"output_norm.weight": np.full(MODEL.width, np.nan, np.float32)}
    other = MODEL.write(tmp_path / "other.gguf", tensors=broken)
    assert "NaN" in qmill.fails(*command, "--kl-base", other)
