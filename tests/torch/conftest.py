import os

import pytest
from support.package import use_checkout

use_checkout()
os.environ.setdefault("OMP_WAIT_POLICY", "passive")  # other suites share the cores

import torch  # noqa: E402  # which reads that variable


@pytest.fixture(autouse=True)
def fresh_start():
    torch.compiler.reset()
    torch.manual_seed(0)


@pytest.fixture
def without_gradients():
    with torch.no_grad():
        yield
