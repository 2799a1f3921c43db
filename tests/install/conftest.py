"""Each way of installing is tried in a folder outside the checkout.

Three of them compile everything anew. With ccache as CMAKE_C_COMPILER_LAUNCHER that takes seconds,
since each builds one level below its sources, with the flags of the build under test.
"""

import os
import shutil
import subprocess

import pytest
from support.build import ROOT, cmake_setting
from support.models import CHATML, Model


class Workplace:
    """A folder with a model, and the checks that every installation must pass."""

    question = "Why?"

    def __init__(self, folder, qmill):
        self.folder = folder
        self.werror = f"-DQMILL_WERROR={cmake_setting(qmill.build, 'QMILL_WERROR')}"
        self.compiler = cmake_setting(qmill.build, "CMAKE_C_COMPILER")
        model = Model(tokenizer="bpe", chat_template=CHATML, context=4096)
        model.write(folder / "f32.gguf")
        qmill("quantize", "f32.gguf", "model.gguf", "q8_0", cwd=folder)
        self.run_options = ["-p", self.question, "-n", "128", "--temp", "0"]
        self.answer = qmill("run", "-m", "model.gguf", *self.run_options, cwd=folder)
        assert len(self.answer) > 20

    def run(self, *command, **variables):
        """Runs a command that must succeed, with nothing that leads to the checkout."""
        hidden = ("PYTHONPATH", "QMILL_LIBRARY", "LD_LIBRARY_PATH")
        environment = {name: value for name, value in os.environ.items() if name not in hidden}
        environment["CC"] = self.compiler
        environment |= {"CCACHE_BASEDIR": self.folder, "QMILL_CACHE_DIR": self.folder / "cache"}
        result = subprocess.run(
            command, cwd=self.folder, env=environment | variables, capture_output=True, timeout=1500
        )
        assert result.returncode == 0, (result.stdout + result.stderr).decode()[-4000:]
        return result.stdout.decode()

    def check_command(self, program, prefix, llama_cpp):
        self.run(program, "quantize", "f32.gguf", "again.gguf", "q8_0")
        assert self.run(program, "run", "-m", "again.gguf", *self.run_options) == self.answer
        for device in ("hexagon-sim", "opencl"):
            report = self.run(program, "check", "--device", device, "--op", "route", "--quiet")
            assert " 0 failed" in report and not report.startswith("0 passed")
        plugin = self.run(program, "exec", "--", "printenv", "GGML_BACKEND_PATH")
        assert plugin.startswith(str(prefix))
        listing = [llama_cpp / "llama-bench", "--list-devices"]
        assert "QMILL" in self.run(program, "exec", "--", *listing, LLAMA_ARG_DEVICE="QMILL")


@pytest.fixture(scope="session")
def place(qmill, tmp_path_factory):
    return Workplace(tmp_path_factory.mktemp("install").resolve(), qmill)


@pytest.fixture(scope="session")
def source(place):
    """The checkout as it is now, committed to a repository of its own."""
    ignored = shutil.ignore_patterns("build", "build-*", "dist", "models", ".*", "__pycache__")
    folder = shutil.copytree(ROOT, place.folder / "source", ignore=ignored)
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Copy"]):
        place.run(*git, *step)
    return folder
