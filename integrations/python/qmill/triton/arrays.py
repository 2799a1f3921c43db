"""NumPy arrays and torch tensors as a kernel's pointers."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from triton.runtime.autotuner import Autotuner
from triton.runtime.jit import JITFunction, TensorWrapper


class Array:
    """A NumPy array with the methods of a torch tensor that Triton calls, and otherwise its own."""

    def __init__(self, array: Any) -> None:
        if not array.dtype.isnative or not array.flags.aligned:
            raise ValueError("a kernel needs arrays that are aligned and in native byte order")
        self.array = array
        self.dtype = array.dtype
        self.address: int = array.ctypes.data

    def __getattr__(self, name: str) -> Any:
        return getattr(self.array, name)

    def __len__(self) -> int:
        return len(self.array)

    def data_ptr(self) -> int:
        return self.address

    def zero_(self) -> None:
        self.array[...] = 0

    def clone(self) -> Any:
        return self.array.copy()

    def copy_(self, source: Any) -> None:
        self.array[...] = source


def _adapt(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return Array(value)
    if type(value) is tuple:
        return tuple(map(_adapt, value))
    return value.item() if isinstance(value, np.generic) else value


def accept_numpy(is_ours: Callable[[], bool]) -> None:
    """Triton looks at arguments before any back end can, and refuses NumPy's. So its two ways into
    a launch are wrapped, and the wrappers act only while `is_ours()`."""

    def wrap(run: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(run)
        def adapted(*values: Any, **named: Any) -> Any:
            if not is_ours():
                return run(*values, **named)
            return run(*map(_adapt, values), **{key: _adapt(named[key]) for key in named})

        return adapted

    for kind in (JITFunction, Autotuner):
        kind.run = wrap(kind.run)


class Memory(NamedTuple):
    """A pointer, and the whole allocation that a kernel may reach from it."""

    address: int
    begin: int
    end: int
    writable: bool


def _bounds(array: Any, address: int) -> tuple[int, int]:
    if array.flags.c_contiguous:
        return address, address + array.nbytes
    reaches = [(size - 1) * stride for size, stride in zip(array.shape, array.strides, strict=True)]
    below = sum(reach for reach in reaches if reach < 0)
    return address + below, address + sum(reaches) - below + array.itemsize


def memory_of(value: Any) -> Memory:
    if isinstance(value, TensorWrapper):
        value = Array(value.base) if isinstance(value.base, np.ndarray) else value.base
    if isinstance(value, Array):
        whole = value.array.base if isinstance(value.array.base, np.ndarray) else value.array
        address = value.address if whole is value.array else whole.ctypes.data
        return Memory(value.address, *_bounds(whole, address), value.array.flags.writeable)
    if not getattr(value, "is_cpu", False):
        place = getattr(value, "device", type(value).__name__)
        raise ValueError(f"qmill takes NumPy arrays and torch tensors on the CPU, not {place}")
    storage = value.untyped_storage()
    begin = storage.data_ptr()
    return Memory(value.data_ptr() or begin, begin, begin + storage.nbytes(), True)
