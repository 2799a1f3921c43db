"""qmill in PyTorch: quantized linear layers, and `torch.compile(model, backend="qmill")`."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from qmill.torch._count import KernelCount, count_kernels
from qmill.torch._linear import QuantizedLinear, quantize_

__all__ = ["KernelCount", "QuantizedLinear", "backend", "count_kernels", "quantize_"]


def backend(
    graph: torch.fx.GraphModule,
    inputs: Sequence[Any],
    *,
    options: dict[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """The back end that the installed package registers as "qmill".

    Its options are "device" and "threads". A `mode` is about GPUs, and changes nothing.
    """
    from qmill.torch._compile import compile_graph  # only this needs Triton

    return compile_graph(graph, inputs, **(options or {}))
