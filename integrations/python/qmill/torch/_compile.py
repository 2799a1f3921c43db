"""The back end of torch.compile: Inductor writes Triton kernels, and qmill compiles them."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._inductor.compile_fx import compile_fx, compile_fx_inner
from torch._inductor.virtualized import V

import qmill.triton
from qmill._device import Device
from qmill.torch._blocks import Blocks
from qmill.torch._decompositions import decompositions
from qmill.torch._device import device_for_torch
from qmill.triton.launcher import running_on

_SETTINGS = {
    "cpu_backend": "triton",
    "compile_threads": 1,  # Inductor's worker processes would not have qmill's driver
    "inductor_choices_class": Blocks,
    "split_reductions": False,
}


def _compile_with_blocks(*arguments: Any, **named: Any) -> Any:
    """Inductor keeps the first choices that a thread made, whatever its settings say later."""
    with V.set_choices_handler(Blocks()):
        return compile_fx_inner(*arguments, **named)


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
    target = device_for_torch(device, threads)
    qmill.triton.activate()
    with running_on(target):
        compiled = compile_fx(graph, inputs, _compile_with_blocks, _SETTINGS, decompositions())

    def run(*arguments: Any) -> Any:
        with running_on(target):
            return compiled(*arguments)

    return run
