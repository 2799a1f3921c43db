import numpy as np
import pytest
import torch
from support.package import use_checkout

use_checkout("examples")


@pytest.fixture(scope="session", autouse=True)
def driver():
    import qmill.triton

    return qmill.triton


@pytest.fixture(autouse=True)
def random():
    """A test's inputs do not depend on which others ran."""
    torch.manual_seed(0)
    return np.random.default_rng(0)


@pytest.fixture(params=["cpu", "hexagon-sim"])
def on(request):
    """The launch options for each device in turn."""
    return {"qmill_device": request.param}
