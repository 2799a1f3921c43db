"""The real model of `make demo`."""

import functools
import os
import warnings
from pathlib import Path

import pytest

from support.tools import require_module

DEMO_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="session")
def demo_download():
    """The demo model's folder, or None if the hub does not serve it. QMILL_DEMO_FOLDER names a copy
    to use instead."""
    if folder := os.environ.get("QMILL_DEMO_FOLDER"):
        return Path(folder)
    hub = require_module("huggingface_hub")
    files = ["config.json", "generation_config.json", "model.safetensors", "tokenizer.json"]
    files += ["tokenizer_config.json"]
    try:
        paths = [hub.hf_hub_download(DEMO_MODEL, file) for file in files]
    except (hub.errors.EntryNotFoundError, hub.errors.HfHubHTTPError) as error:
        warnings.warn(f"{DEMO_MODEL} could not be downloaded: {error}", stacklevel=1)
        return None
    return Path(paths[0]).parent


@pytest.fixture(scope="session")
def demo_folder(demo_download):
    return demo_download or pytest.skip(f"{DEMO_MODEL} could not be downloaded")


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
