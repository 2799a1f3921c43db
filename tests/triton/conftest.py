"""Points the Python package at the build, and both compilers at caches of their own."""

import os
import sys
import tempfile
from pathlib import Path

import pytest
from support.build import ROOT

BUILD = Path(os.environ.get("QMILL_BUILD", ROOT / "build")).resolve()
CACHES = tempfile.TemporaryDirectory(prefix="qmill-triton-")
PATHS = [str(ROOT / folder) for folder in ("integrations/python", "examples", "tests")]

sys.path[:0] = PATHS
os.environ["PYTHONPATH"] = os.pathsep.join(PATHS)
os.environ["QMILL_LIBRARY"] = str(BUILD / "libqmill.so")
os.environ["QMILL_CACHE_DIR"] = f"{CACHES.name}/qmill"
os.environ["TRITON_CACHE_DIR"] = f"{CACHES.name}/triton"


@pytest.fixture(scope="session", autouse=True)
def driver():
    import qmill.triton

    return qmill.triton


@pytest.fixture(params=["cpu", "hexagon-sim"])
def on(request):
    """The launch options for each device in turn."""
    return {"qmill_device": request.param}
