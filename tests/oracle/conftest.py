"""The other implementations that qmill is compared with."""

import os
from pathlib import Path

import pytest
from support.logits import perplexity_in, run_tool
from support.text import english


@pytest.fixture
def with_qmill(qmill):
    return [qmill.path, "exec", "-v", "--"]


@pytest.fixture(scope="session")
def llama_cpp_tq():
    """The TurboQuant fork's programs, which have no package and so are optional even in CI."""
    folder = os.environ.get("QMILL_LLAMA_CPP_TQ")
    if not folder:
        pytest.skip("QMILL_LLAMA_CPP_TQ is not set")
    return Path(folder)


@pytest.fixture(scope="session", params=[16, pytest.param(40, marks=pytest.mark.slow)])
def stock_perplexity(request, demo_model, llama_cpp, tmp_path_factory):
    """Arguments that score 255 tokens of each chunk, and what llama-perplexity makes of them."""
    text = tmp_path_factory.mktemp("perplexity") / "text"
    text.write_text(english())
    arguments = ["-m", demo_model("q4_k_m"), "-f", text, "-c", 512, "-b", 512]
    arguments += ["--chunks", request.param]
    printed = run_tool(llama_cpp / "llama-perplexity", *arguments, "--no-escape")
    return arguments, perplexity_in(printed)
