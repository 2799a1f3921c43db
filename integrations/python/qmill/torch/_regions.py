"""Cuts a graph at the layers that repeat, so that one of them is compiled for all.

Inductor takes time in proportion to a graph's nodes. The cuts behave as graph breaks do: each
region goes through torch.compile again, which guards it and keeps its effects in order.
"""

import functools
import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from typing import Any

import torch
from torch.fx import GraphModule, Node
from torch.fx.passes.split_module import split_module
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._pytree import tree_leaves

_FEWEST_NODES = 16  # of a layer: smaller ones gain more by fusing with their neighbours
_FEWEST_REPEATS = 3
_NUMBERED = re.compile(r"(\.\d+|\['?\d+'?\]|, '\d+'\))$")  # the ways that Dynamo writes layers[0]


def _example(node: Node) -> Any:
    return node.meta.get("example_value")


def _is_of_fixed_size(node: Node) -> bool:
    sizes = (x.shape if torch.is_tensor(x) else [x] for x in tree_leaves(_example(node)))
    symbols = (torch.SymInt, torch.SymFloat, torch.SymBool)
    return not any(isinstance(size, symbols) for size in itertools.chain(*sizes))


def _is_plain(node: Node) -> bool:
    """A call that neither takes nor gives a tensor sets some state, such as autocast."""
    if node.target is torch._C._log_api_usage_once:
        return True
    is_call = node.op in ("call_function", "call_method")
    values = tree_leaves([_example(each) for each in (node, *node.all_input_nodes)])
    return is_call and any(map(torch.is_tensor, values)) and _is_of_fixed_size(node)


def _layer_of(node: Node) -> str | None:
    paths = (path for path, _ in node.meta.get("nn_module_stack", {}).values())
    return next(filter(_NUMBERED.search, paths), None)


def _form(nodes: list[Node]) -> Hashable:
    """Equal for lists that compute the same from their inputs, in the order of first use."""
    numbers = {node: number for number, node in enumerate(nodes)}

    def number(node: Node) -> tuple[str, int]:
        return "value", numbers.setdefault(node, len(numbers))

    def describe(node: Node) -> Hashable:
        target = None if node.op == "placeholder" else node.target
        return target, repr(torch.fx.map_arg((node.args, node.kwargs), number))

    steps = tuple(map(describe, nodes))
    tensors = (x for x in map(_example, numbers) if torch.is_tensor(x))
    return steps, tuple(
        (x.shape, x.stride(), x.storage_offset(), x.dtype, x.requires_grad) for x in tensors
    )


def _region_numbers(nodes: list[Node]) -> dict[Node, int]:
    runs = [list(run) for _, run in itertools.groupby(nodes, _layer_of)]
    forms = [_form(run) if len(run) >= _FEWEST_NODES else None for run in runs]
    repeats = Counter(filter(None, forms))
    numbers, region = {}, 0
    for run, form in zip(runs, forms, strict=True):
        stands_alone = repeats[form] >= _FEWEST_REPEATS
        numbers.update(dict.fromkeys(run, region + stands_alone))
        region += 2 * stands_alone
    return numbers


def _are_separate_tensors(inputs: set[Node]) -> bool:
    """Nothing guards how a region's inputs overlap, so its code would suit only the first call."""
    tensors = [_example(node) for node in inputs if _is_of_fixed_size(node)]
    storages = {StorageWeakRef(x.untyped_storage()) for x in tensors if torch.is_tensor(x)}
    return len(storages) == len(inputs)


def _can_cut(regions: dict[Node, int]) -> bool:
    inputs: dict[int, set[Node]] = defaultdict(set)
    for node, region in regions.items():
        inputs[region].update(each for each in node.all_input_nodes if regions.get(each) != region)
    return (
        len(inputs) > 1
        and all(map(_is_plain, regions))
        and all(map(_are_separate_tensors, inputs.values()))
    )


class _Region(torch.nn.Module):
    """It is compiled when first called: Dynamo never traces code that a back end has generated."""

    def __init__(self, graph: torch.fx.Graph, backend: Callable[..., Any]) -> None:
        super().__init__()
        self._graph = graph
        self._backend = backend

    @functools.cached_property
    def _compiled(self) -> Any:
        module = GraphModule({}, self._graph)
        return torch.compile(module.forward, backend=self._backend, dynamic=False, fullgraph=True)

    def forward(self, *inputs: Any) -> Any:
        return self._compiled(*inputs)


def compile_by_region(graph: GraphModule, backend: Callable[..., Any]) -> GraphModule | None:
    """None for a graph that has no such layers, or cannot be cut."""
    nodes = [node for node in graph.graph.nodes if node.op not in ("placeholder", "output")]
    if not all(map(_is_of_fixed_size, graph.graph.find_nodes(op="placeholder"))):
        return None
    regions = _region_numbers(nodes)
    if not _can_cut(regions):
        return None
    whole = split_module(graph, None, regions.__getitem__, keep_original_order=True)
    by_form: dict[Hashable, _Region] = {}
    for name, part in list(whole.named_children()):
        region = by_form.setdefault(_form(list(part.graph.nodes)), _Region(part.graph, backend))
        setattr(whole, name, region)
    return whole
