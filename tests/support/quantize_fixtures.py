"""Fixtures for the tests of qmill quantize."""

import pytest

from support.checkpoints import write_folder
from support.models import Model


@pytest.fixture
def folder(tmp_path):
    """A small llama checkpoint."""
    return write_folder(tmp_path / "model", Model())


@pytest.fixture
def quantize(qmill, tmp_path):
    """Quantizes a source, and returns the path of the result."""

    def run(source, kind="f32", *options):
        qmill("quantize", source, tmp_path / "out.gguf", kind, *options)
        return tmp_path / "out.gguf"

    return run


@pytest.fixture
def refusal(qmill, tmp_path):
    """Checks that quantizing fails and leaves no file behind, and returns the message."""

    def run(source, kind="q8_0", *options, **keywords):
        target = tmp_path / "refused"
        target.mkdir(exist_ok=True)
        message = qmill.fails("quantize", source, target / "out.gguf", kind, *options, **keywords)
        assert not list(target.iterdir())
        return message

    return run
