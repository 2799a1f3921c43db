"""The real model and the other implementations that qmill is compared with."""

import functools
import os
from pathlib import Path

import pytest
from support.logits import perplexity_in, run_tool
from support.text import english
from support.tools import missing, require_module

DEMO_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="session")
def demo_folder():
    """The demo model's Hugging Face folder. QMILL_DEMO_FOLDER names a copy to use instead."""
    if folder := os.environ.get("QMILL_DEMO_FOLDER"):
        return Path(folder)
    hub = require_module("huggingface_hub")
    files = ["config.json", "generation_config.json", "model.safetensors", "tokenizer*.json"]
    return Path(hub.snapshot_download(DEMO_MODEL, allow_patterns=files))


@pytest.fixture(scope="session")
def demo_model(qmill, demo_folder, tmp_path_factory):
    """A function from a type, such as "q8_0", to our GGUF of the demo model."""
    folder = tmp_path_factory.mktemp("demo")

    @functools.cache
    def quantized(kind):
        path = folder / f"{kind}.gguf"
        qmill("quantize", demo_folder, path, kind)
        return path

    yield quantized
    for path in folder.iterdir():
        path.unlink()


@pytest.fixture(scope="session")
def llama_cpp():
    """The folder of llama.cpp's programs."""
    folder = os.environ.get("QMILL_LLAMA_CPP")
    if not folder or not (Path(folder) / "llama-perplexity").exists():
        missing("QMILL_LLAMA_CPP does not name the folder of llama.cpp's programs")
    return Path(folder)


@pytest.fixture(scope="session")
def llama_cpp_tq():
    """The same for the TurboQuant fork, which has no package and so is optional even in CI."""
    folder = os.environ.get("QMILL_LLAMA_CPP_TQ")
    if not folder:
        pytest.skip("QMILL_LLAMA_CPP_TQ is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def stock_perplexity(demo_model, llama_cpp, tmp_path_factory):
    """Arguments that score over 10,000 tokens, and what llama-perplexity makes of them."""
    text = tmp_path_factory.mktemp("perplexity") / "text"
    text.write_text(english())
    arguments = ["-m", demo_model("q4_k_m"), "-f", text, "-c", 512, "-b", 512, "--chunks", 40]
    printed = run_tool(llama_cpp / "llama-perplexity", *arguments, "--no-escape")
    return arguments, perplexity_in(printed)
