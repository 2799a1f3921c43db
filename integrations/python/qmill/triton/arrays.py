"""NumPy arrays and torch tensors as a kernel's pointers."""

from ctypes import c_size_t
from typing import Any

import numpy as np
from triton.runtime.jit import TensorWrapper

_DATA_OFFSET = object.__basicsize__
_word_at = c_size_t.from_address


def _data_of(array: Any) -> int:
    """PyArray_DATA(): NumPy's ABI has it after the object's header. `ctypes.data` is far slower."""
    return _word_at(id(array) + _DATA_OFFSET).value


class Array:
    """A NumPy array with the methods of a torch tensor that Triton calls, and otherwise its own."""

    def __init__(self, array: Any) -> None:
        self.flags = array.flags
        if not array.dtype.isnative or not self.flags.aligned:
            raise ValueError("a kernel needs arrays that are aligned and in native byte order")
        self.array = array
        self.dtype = array.dtype
        self.address = _data_of(array)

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


plain_types: set[type] = set()
"""Those that adapt() has been seen to leave alone."""


def adapt(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return Array(value)
    if type(value) is tuple:
        return tuple(map(adapt, value))
    if isinstance(value, np.generic):
        return value.item()
    plain_types.add(type(value))
    return value


Memory = tuple[int, int, int]
"""The address and size of what a kernel may reach from a pointer, and the pointer's offset in it.
A tuple is quicker to make than any class."""


def _bounds(array: Any, address: int) -> tuple[int, int]:
    if array.flags.c_contiguous:
        return address, address + array.nbytes
    reaches = [(size - 1) * stride for size, stride in zip(array.shape, array.strides, strict=True)]
    below = sum(reach for reach in reaches if reach < 0)
    return address + below, address + sum(reaches) - below + array.itemsize


def _array_memory(value: Array, exact: bool) -> Memory:
    base = value.array.base
    whole = base if isinstance(base, np.ndarray) and not exact else value.array
    begin, end = _bounds(whole, value.address if whole is value.array else _data_of(whole))
    return begin, end - begin, value.address - begin


def _view_memory(value: Any) -> Memory:
    last = sum((size - 1) * step for size, step in zip(value.shape, value.stride(), strict=True))
    return value.data_ptr(), value.numel() and (last + 1) * value.itemsize, 0


def memory_of(value: Any, exact: bool) -> Memory:
    """The whole allocation or, if `exact`, only what the view spans."""
    if type(value) is Array:
        return _array_memory(value, exact)
    if getattr(value, "is_cpu", False):
        if exact:
            return _view_memory(value)
        storage = value.untyped_storage()
        begin = storage.data_ptr()
        return begin, storage.nbytes(), (value.data_ptr() or begin) - begin
    if isinstance(value, TensorWrapper):
        return memory_of(adapt(value.base), exact)
    place = getattr(value, "device", type(value).__name__)
    raise ValueError(f"qmill takes NumPy arrays and torch tensors on the CPU, not {place}")


def is_read_only(value: Any) -> bool:
    array = value.base if type(value) is TensorWrapper else value
    return isinstance(array, (Array, np.ndarray)) and not array.flags.writeable
