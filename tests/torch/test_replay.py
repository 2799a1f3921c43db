"""From its third call, a compiled graph's launches run from C. Nothing else may change."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from qmill import Error
from qmill.triton.launcher import Launcher
from support.torch_models import compiled, mlp
from torch import nn
from torch.testing import assert_close

pytestmark = pytest.mark.usefixtures("without_gradients")


@pytest.fixture
def from_python(monkeypatch):
    """Gains an entry for each launch that is not replayed."""
    launches, launch = [], Launcher.launch
    monkeypatch.setattr(Launcher, "launch", lambda *given: launches.append(launch(*given)))
    return launches


def warmed(function, *inputs, dynamic=None):
    ours = compiled(function, dynamic)
    for _ in range(2):
        ours(*inputs)
    return ours


def test_a_replay_reads_new_inputs_and_weights_and_spares_earlier_results(from_python):
    model = mlp()
    ours = warmed(model, torch.randn(33, 50))
    from_python.clear()
    results, expected = [], []
    for x in torch.randn(3, 33, 50):
        model[0].weight.mul_(2)
        model[2].bias = nn.Parameter(torch.randn(7))
        results.append(ours(x.clone()))
        expected.append(model(x))
    assert_close(results, expected)
    assert not from_python


def test_threads_replay_at_once():
    model, inputs = mlp(), [torch.randn(33, 50) for _ in range(64)]
    ours = warmed(model, inputs[0])
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(torch.no_grad(ours), inputs))
    assert_close(results, list(map(model, inputs)))


def test_each_size_has_a_replay_of_its_own(from_python):
    def weigh(x):
        return x.softmax(-1) * x.shape[0]

    ours = warmed(weigh, torch.randn(5, 9), dynamic=True)
    for _ in range(3):
        from_python.clear()
        for x in (torch.randn(5, 9), torch.randn(70, 9), torch.randn(5, 33)):
            assert_close(ours(x), weigh(x))
    assert not from_python


def test_an_input_that_is_written_changes_and_so_does_its_version():
    def count(total, x):
        total += x
        return total * 2

    ours = warmed(count, torch.zeros(40), torch.ones(40))
    total = torch.zeros(50)
    for step in (1, 2, 3):
        version = total._version
        assert_close(ours(total[5:45], torch.ones(40)), torch.full((40,), 2.0 * step))
        assert total._version > version
    assert total.tolist() == [0] * 5 + [3] * 40 + [0] * 5


def test_tensors_of_a_static_address_are_followed():
    total, step = torch.zeros(40), torch.ones(40)
    for tensor in (total, step):
        torch._dynamo.mark_static_address(tensor, guard=True)
    count = warmed(lambda x: total.add_(x) * 2, torch.ones(40))
    scale = warmed(lambda x: x * step, torch.ones(40))
    step.data = torch.full((40,), 5.0)
    assert_close(count(torch.ones(40)), torch.full((40,), 6.0))
    assert total.tolist() == [3] * 40
    assert_close(scale(torch.ones(40)), step)


def test_results_that_are_views_of_one_another_stay_so():
    def halves(x):
        y = x.sin()
        return y, y[3:].t()

    ours, x = warmed(halves, torch.randn(6, 4)), torch.randn(6, 4)
    whole, part = ours(x)
    assert_close((whole, part), halves(x))
    whole.zero_()
    assert not part.any()


def test_a_graph_with_an_op_of_pytorchs_is_not_replayed(from_python):
    model = nn.Sequential(nn.Conv1d(2, 3, 3), nn.ReLU())
    ours, x = warmed(model, torch.randn(1, 2, 9)), torch.randn(1, 2, 9)
    from_python.clear()
    assert_close(ours(x), model(x))
    assert from_python


def test_random_numbers_are_new_at_each_call():
    x = torch.zeros(64)
    ours = warmed(lambda x: x + torch.rand_like(x), x)
    assert not torch.equal(ours(x), ours(x))


def test_a_bad_index_is_still_an_error():
    table = nn.Embedding(10, 16)
    ours = warmed(table, torch.tensor([1, 2]))
    with pytest.raises(Error, match="index out of bounds"):
        ours(torch.tensor([1, 10]))
    assert_close(ours(torch.tensor([9, 0])), table.weight[[9, 0]])
