"""Fixtures for the tests that drive the qmill command."""

import os
import random
import subprocess
from collections import defaultdict
from pathlib import Path

import pytest
from support.build import BUILD
from support.tools import missing

# Plans must not depend on what `qmill tune` has stored for whoever runs the tests.
os.environ["QMILL_TUNING"] = "none"
# Suites share the cores, so the oracles' idle threads must not spin.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")


def pytest_addoption(parser):
    parser.addoption("--cases", type=int, help="run at most so many cases of each test")
    parser.addoption("--cases-seed", type=int, default=0, help="chooses them")


def pytest_collection_modifyitems(config, items):
    most = config.getoption("cases")
    if most is None:
        return
    seed = config.getoption("cases_seed")
    other_turn = "at_even_seeds" if seed % 2 else "at_odd_seeds"
    tests = defaultdict(list)
    for item in items:
        if item.get_closest_marker(other_turn) is None:
            tests[item.path, item.originalname].append(item)
    generator = random.Random(seed)
    chosen = set()
    for cases in tests.values():
        chosen.update(generator.sample(cases, min(most, len(cases))))
    config.hook.pytest_deselected(items=[item for item in items if item not in chosen])
    items[:] = [item for item in items if item in chosen]


class Qmill:
    def __init__(self, build):
        self.build = build
        self.path = build / "qmill"

    def attempt(self, *arguments, env=None, **options):
        """Runs the command, whatever comes of it. Its output is bytes."""
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        command = [self.path, *map(str, arguments)]
        environment = {**os.environ, **(env or {})}
        return subprocess.run(command, capture_output=True, timeout=900, env=environment, **options)

    def __call__(self, *arguments, **options):
        """Runs a command that must succeed, and returns its standard output as text."""
        result = self.attempt(*arguments, **options)
        assert result.returncode == 0, result.stderr.decode(errors="replace")
        return result.stdout.decode()

    def fails(self, *arguments, code=1, **options):
        """Runs a command that must fail with one line of complaint, and returns that line."""
        result = self.attempt(*arguments, **options)
        message = result.stderr.decode()
        assert result.returncode == code, message
        assert message.startswith("qmill: ") and message.count("\n") == 1, message
        return message


@pytest.fixture(scope="session")
def qmill():
    return Qmill(BUILD)


@pytest.fixture(scope="session")
def golden():
    """The folder of other implementations' results, which is not part of the project."""
    folder = os.environ.get("QMILL_TEST_DATA")
    if not folder:
        pytest.skip("QMILL_TEST_DATA is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def llama_cpp():
    """The folder of llama.cpp's programs."""
    folder = os.environ.get("QMILL_LLAMA_CPP")
    if not folder or not (Path(folder) / "llama-perplexity").exists():
        missing("QMILL_LLAMA_CPP does not name the folder of llama.cpp's programs")
    return Path(folder)
