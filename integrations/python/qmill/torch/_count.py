"""Which kernels of a compiled model were qmill's."""

import contextlib
import dataclasses
from collections import Counter
from collections.abc import Iterator
from typing import Any

import torch

from qmill._function import launch_counts

# These only allocate or describe memory, as views do.
_BOOKKEEPING = {"empty", "empty_like", "empty_strided", "new_empty"}
_BOOKKEEPING |= {"_unsafe_view", "detach_", "set_"}


@dataclasses.dataclass
class KernelCount:
    """Launches by name: of kernels that qmill compiled, and of PyTorch's own."""

    qmill: Counter[str] = dataclasses.field(default_factory=Counter)
    aten: Counter[str] = dataclasses.field(default_factory=Counter)


def computes(name: str) -> bool:
    """Whether the op of that name in `aten` reads or writes elements."""
    packet = getattr(torch.ops.aten, name)
    is_view = all(getattr(packet, overload).is_view for overload in packet.overloads())
    return not is_view and name not in _BOOKKEEPING


def _is_outermost(event: Any) -> bool:
    return event.cpu_parent is None or (
        not event.cpu_parent.name.startswith("aten::") and _is_outermost(event.cpu_parent)
    )


@contextlib.contextmanager
def count_kernels() -> Iterator[KernelCount]:
    """Fills the count in when the block ends. Call the model once before, to compile it."""
    count, before = KernelCount(), launch_counts.copy()
    with torch.autograd.profiler.profile() as profile:
        yield count
    count.qmill.update(launch_counts - before)
    for event in profile.function_events:
        library, _, name = event.name.partition("::")
        if library == "aten" and _is_outermost(event) and computes(name):
            count.aten[name] += 1
