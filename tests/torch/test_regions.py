"""Layers that repeat are compiled once."""

import pytest
import qmill.torch
import torch
from qmill.torch import _compile
from support.torch_models import compiled
from torch import nn
from torch.testing import assert_close


class Layer(nn.Module):
    def __init__(self, slope):
        super().__init__()
        self.slope = slope
        self.linear = nn.Linear(32, 32)

    def forward(self, x):
        for _ in range(6):
            x = x.sin() * self.slope + 1
        return self.linear(x)


class Stack(nn.Module):
    def __init__(self, *slopes):
        super().__init__()
        self.layers = nn.ModuleList(map(Layer, slopes))

    def forward(self, x):
        for layer in self.layers:
            x = layer(x)
        return x


@pytest.fixture
def graphs(monkeypatch):
    """Gains each graph that Inductor is given."""
    given, compile_fx = [], _compile.compile_fx

    def noting(graph, *others):
        given.append(graph)
        return compile_fx(graph, *others)

    monkeypatch.setattr(_compile, "compile_fx", noting)
    return given


def products(graph):
    return len(graph.graph.find_nodes(op="call_function", target=nn.functional.linear))


@pytest.mark.usefixtures("without_gradients")
def test_only_layers_that_compute_the_same_share_their_code(graphs):
    model = Stack(0.5, 0.5, 0.25, 0.5, 0.5)
    ours = compiled(model)
    for x in map(torch.clone, torch.randn(3, 8, 32)):
        with qmill.torch.count_kernels() as count:
            result = ours(x)
        assert_close(result, model(x))
    assert list(map(products, graphs)) == [1, 1]
    assert count.qmill["qmill_matmul"] == 5 and not count.aten


def test_gradients_pass_through_the_cuts(graphs):
    model, x = Stack(0.5, 0.5, 0.5, 0.5), torch.randn(4, 32, requires_grad=True)
    results = []
    for form in (model, compiled(model)):
        results.append(torch.autograd.grad(form(x).square().sum(), [x, *model.parameters()]))
    assert_close(*results, rtol=1e-4, atol=1e-5)
    assert list(map(products, graphs)) == [1]


@pytest.mark.usefixtures("without_gradients")
def test_a_graph_that_sets_some_state_is_left_whole(graphs):
    model, x = Stack(0.5, 0.5, 0.5), torch.randn(4, 32)

    def in_bfloat16(x):
        with torch.autocast("cpu"):
            return model(x)

    assert_close(compiled(in_bfloat16)(x), in_bfloat16(x), rtol=0.02, atol=0.02)
    assert list(map(products, graphs)) == [3]


class Accumulating(Layer):
    def forward(self, x, written, read):
        written.add_(x[0])
        return super().forward(x + read)


@pytest.mark.usefixtures("without_gradients")
def test_a_layer_whose_inputs_overlap_sees_its_own_writes(graphs):
    layers = nn.ModuleList(Accumulating(0.5) for _ in range(3))

    def run(x, first, second):
        for layer, other in zip(layers, (second, first, second), strict=True):
            x = layer(x, first[:32], other[8:])
        return x

    x, (ours, theirs) = torch.randn(8, 32), ([torch.zeros(40), torch.ones(40)] for _ in range(2))
    assert_close((compiled(run)(x, *ours), ours), (run(x, *theirs), theirs))
    assert list(map(products, graphs)) == [3]
