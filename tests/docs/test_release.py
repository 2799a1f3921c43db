"""What was written for the first release runs unchanged on today's libraries and package."""

import io
import subprocess
import sys
import tarfile

import pytest
from support.build import ROOT
from support.examples import blocks, build_c, run
from support.tools import missing

RELEASE = "888185d5a8c373636e22cce5c82f69e45098ee6f"

# For each C example: its arguments, and words that it prints when it works.
EXAMPLES = {
    "chat": (["model.gguf", "What is the capital of France? Answer in one word."], "Paris"),
    "launch": (["scale.so"], "5000 of 5000 values are right"),
    "matvec": (["model.gguf", "blk.0.ffn_up.weight"], "q8_0"),
    "staged": ([], "rows are right"),
}


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """A folder with the release's headers, examples and Python page."""
    # In a container, the checkout may belong to another user.
    git = ["git", "-c", f"safe.directory={ROOT}", "-C", ROOT]
    paths = ["include", "examples", "docs/python.md"]
    try:
        archive = subprocess.check_output([*git, "archive", RELEASE, *paths])
    except (FileNotFoundError, subprocess.CalledProcessError):
        missing(f"this is not a git checkout that has the release's commit, {RELEASE}")
    folder = tmp_path_factory.mktemp("release")
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder)
    return folder


def test_every_c_example_is_listed(release):
    assert {path.stem for path in release.glob("examples/*.c")} == set(EXAMPLES)


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_c_example_runs_when_built_with_the_releases_headers(
    qmill, release, folder, expecting, name
):
    arguments, words = EXAMPLES[name]
    expecting(words)
    if "scale.so" in arguments:
        qmill("compile", release / "examples/scale.ttir", "-o", "scale.so")
    assert words in run(build_c(release / f"examples/{name}.c", release / "include"), *arguments)


def test_the_python_page_runs(release, folder, expecting):
    script = expecting(blocks(release / "docs/python.md", "python"))
    assert "import qmill" in script
    (folder / "script.py").write_text(script)
    run(sys.executable, "script.py")
