"""What a test does without a program or a package that it needs."""

import importlib
import os

import pytest


def missing(reason):
    """Skips the test. In CI, where everything should be installed, fails it."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def require_module(name):
    try:
        return importlib.import_module(name)
    except ImportError:
        return missing(f"the Python package '{name}' is not installed; 'make test-full' does it")
