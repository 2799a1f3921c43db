import pytest
from support.package import use_checkout

use_checkout("examples")


@pytest.fixture(scope="session", autouse=True)
def driver():
    import qmill.triton

    return qmill.triton


@pytest.fixture(params=["cpu", "hexagon-sim"])
def on(request):
    """The launch options for each device in turn."""
    return {"qmill_device": request.param}
