"""The back end of torch.compile: Inductor writes Triton kernels, and qmill compiles them."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch._inductor import lowering
from torch._inductor.compile_fx import compile_fx, compile_fx_inner
from torch._inductor.virtualized import V

import qmill.triton
from qmill._device import Device
from qmill.torch._blocks import Blocks
from qmill.torch._decompositions import decompositions
from qmill.torch._device import device_for_torch
from qmill.torch._regions import compile_by_region
from qmill.torch._replay import Replayer
from qmill.triton.launcher import running_on

_SETTINGS = {
    "cpu_backend": "triton",
    "compile_threads": 1,  # Inductor's worker processes would not have qmill's driver
    "inductor_choices_class": Blocks,
    "split_reductions": False,
}


# Inductor would write these with functions of libdevice that qmill lacks.
_LEFT_TO_PYTORCH = [
    "erfinv",
    "i0",
    "i1",
    "special_bessel_j0",
    "special_bessel_j1",
    "special_bessel_y0",
    "special_bessel_y1",
    "special_erfcx",
    "special_i1",
    "special_modified_bessel_i0",
    "special_modified_bessel_i1",
]


@contextlib.contextmanager
def _leaving_some_ops() -> Iterator[None]:
    names = [name for name in _LEFT_TO_PYTORCH if hasattr(torch.ops.aten, name)]
    ops = [getattr(torch.ops.aten, name).default for name in names]
    usual = {op: lowering.lowerings[op] for op in ops if op in lowering.lowerings}
    lowering.lowerings.update({op: lowering.fallback_handler(op, False) for op in usual})
    try:
        yield
    finally:
        lowering.lowerings.update(usual)


def _compile_with_blocks(*arguments: Any, **named: Any) -> Any:
    """Inductor keeps the first choices that a thread made, whatever its settings say later."""
    named["get_decomp_fn"] = decompositions  # with the table itself, Inductor would cache nothing
    with V.set_choices_handler(Blocks()), _leaving_some_ops():
        return compile_fx_inner(*arguments, **named)


def _compile_whole(graph: torch.fx.GraphModule, inputs: Sequence[Any]) -> Any:
    return compile_fx(graph, inputs, _compile_with_blocks, _SETTINGS, decompositions())


def compile_graph(
    graph: torch.fx.GraphModule,
    inputs: Sequence[Any],
    *,
    device: Device | str = "cpu",
    threads: int = 0,
) -> Callable[..., Any]:
    for value in inputs:
        if isinstance(value, torch.Tensor) and not value.is_cpu:
            raise ValueError(f"the back end takes tensors on the CPU, not on {value.device}")
    qmill.triton.activate()
    with running_on(device_for_torch(device, threads)):
        compiled = compile_by_region(graph, _compile_whole) or _compile_whole(graph, inputs)
    replayer = Replayer(graph, inputs, compiled)

    def run(*arguments: Any) -> Any:
        return replayer(device_for_torch(device, threads), arguments)  # anew, if a DSP was lost

    return run
