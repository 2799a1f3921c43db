"""The GPU tests need what scripts/gpu-packages installs, and no GPU.

They take samples of the cases and, with QMILL_SAMPLE_SEED, of the formats. With QMILL_GPU_TESTS=all
they take everything, which is far slower.
"""

import os

import pytest


@pytest.fixture(scope="session")
def everything():
    return os.environ.get("QMILL_GPU_TESTS") == "all"


@pytest.fixture(scope="session")
def programs(qmill):
    """The folder of this suite's C programs and stand-in libraries."""
    return qmill.build / "tests/gpu"
