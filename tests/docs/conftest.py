import os
import re
import shutil

import pytest
from support import checkpoints
from support.build import ROOT
from support.models import Model
from support.package import use_checkout
from support.text import english

use_checkout()


def register_entry_points(folder):
    """Does for the checkout what pip does for an installed package."""
    group = "torch_dynamo_backends"
    entry = re.search(rf'\.{group}]\n(.*)"(.*)"', (ROOT / "pyproject.toml").read_text())
    record = folder / "qmill-0.dist-info"
    record.mkdir()
    (record / "METADATA").write_text("Name: qmill\n")
    (record / "entry_points.txt").write_text(f"[{group}]\n{entry[1]}{entry[2]}\n")


@pytest.fixture(scope="session")
def stage(qmill, demo_download, llama_cpp, tmp_path_factory):
    """A folder with the files that the examples name. Only the demo model is a real one, and a tiny
    one stands in if that cannot be downloaded."""
    folder = tmp_path_factory.mktemp("docs")
    tiny = Model(tokenizer="bpe", context=1024)
    for name in ("f16", "model-f16", "q4_k_m"):
        tiny.write(folder / f"{name}.gguf")
    for name in ("SmolLM2-135M-Instruct", "path/to/huggingface-folder"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        checkpoints.write_folder(folder / name, tiny)
    demo = demo_download or folder / "SmolLM2-135M-Instruct"
    qmill("quantize", demo, folder / "demo.gguf", "q8_0")
    qmill("quantize", demo, folder / "small.gguf", "q4_0")
    for name in ("report.txt", "essay.txt", "wiki.test.raw"):
        (folder / name).write_text(english()[: 2800 if "wiki" in name else 300])
    shutil.copytree(ROOT / "examples", folder / "examples")
    (folder / "build").symlink_to(qmill.build)
    register_entry_points(folder)
    return folder


@pytest.fixture
def expecting(request):
    """Skips the test if a text expects what only the real model knows, and there is none."""

    def check(text):
        if "Paris" in text:
            request.getfixturevalue("demo_folder")
        return text

    return check


@pytest.fixture
def folder(qmill, stage, llama_cpp, monkeypatch):
    """The stage as the current folder, with the model put back if an example wrote over it."""
    (stage / "model.gguf").unlink(missing_ok=True)
    os.link(stage / "demo.gguf", stage / "model.gguf")
    monkeypatch.chdir(stage)
    monkeypatch.setenv("PATH", f"{qmill.build}:{llama_cpp}", prepend=os.pathsep)
    return stage
