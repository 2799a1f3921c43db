"""Reading GGUF files: qmill/gguf.h."""

import ctypes
import os
from collections.abc import Callable, Iterator, Mapping
from ctypes import POINTER, c_char_p, c_size_t, c_void_p
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from qmill import _abi
from qmill._library import Handle, c_string, declare, declare_checked, decode, result_in
from qmill._tensor import Tensor

_open = declare_checked("qm_gguf_open", c_char_p, c_void_p)
_close = declare("qm_gguf_close", None, c_void_p)
_tensor_count = declare("qm_gguf_tensor_count", c_size_t, c_void_p)
_tensor_at = declare("qm_gguf_tensor_at", POINTER(_abi.qm_gguf_tensor), c_void_p, c_size_t)
_entry_count = declare("qm_gguf_entry_count", c_size_t, c_void_p)
_entry_at = declare("qm_gguf_entry_at", POINTER(_abi.qm_gguf_entry), c_void_p, c_size_t)

# By qm_gguf_type.
_DTYPES = {0: "u1", 1: "i1", 2: "u2", 3: "i2", 4: "u4", 5: "i4", 6: "f4", 7: "?"}
_DTYPES |= {10: "u8", 11: "i8", 12: "f8"}

_Value = TypeVar("_Value")


class _Mapped:
    """Read-only bytes of an open file. As the base of an array, it keeps the file open."""

    def __init__(self, file: Handle, address: int, size: int) -> None:
        self.file = file
        self.__array_interface__ = {"data": (address, True), "shape": (size,), "typestr": "|u1"}


def _bytes(file: Handle, address: int | None, size: int) -> NDArray[np.uint8]:
    return np.asarray(_Mapped(file, address, size)) if address else np.empty(0, np.uint8)


def _read_tensor(file: Handle, tensor: _abi.qm_gguf_tensor) -> Tensor:
    shape = tuple(reversed(tensor.shape[: max(1, tensor.dims)]))
    return Tensor._in_file(_bytes(file, tensor.data, tensor.bytes), tensor.type, shape)


def _read_entry(file: Handle, entry: _abi.qm_gguf_entry) -> Any:
    if entry.type == _abi.QM_GGUF_STRING:
        strings = (_abi.qm_string * entry.count).from_address(entry.values or 0)
        texts = [decode(ctypes.string_at(string.data, string.length)) for string in strings]
        return texts if entry.is_array else texts[0]
    dtype = np.dtype(_DTYPES[entry.type])
    numbers = _bytes(file, entry.values, entry.count * dtype.itemsize).view(dtype)
    return numbers if entry.is_array else numbers.item()


class _Index(Mapping[str, _Value]):
    """Reads a value only when it is asked for."""

    def __init__(
        self, file: Handle, structs: dict[str, Any], read: Callable[[Handle, Any], _Value]
    ) -> None:
        self._file = file
        self._structs = structs
        self._read = read

    def __getitem__(self, name: str) -> _Value:
        return self._read(self._file, self._structs[name])

    def __contains__(self, name: object) -> bool:
        return name in self._structs

    def __iter__(self) -> Iterator[str]:
        return iter(self._structs)

    def __len__(self) -> int:
        return len(self._structs)


class GGUF:
    """A mapped file, or all the shards of a split one. It closes when nothing refers to it.

    In `metadata`, an array of numbers is a read-only NumPy array, and one of strings a list.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._handle = file = Handle(_close)
        _open(c_string(path), result_in(file))
        tensors = (_tensor_at(file, index).contents for index in range(_tensor_count(file)))
        entries = (_entry_at(file, index).contents for index in range(_entry_count(file)))
        self.tensors: Mapping[str, Tensor] = _Index(
            file, {decode(tensor.name): tensor for tensor in tensors}, _read_tensor
        )
        self.metadata: Mapping[str, Any] = _Index(
            file, {decode(entry.key): entry for entry in entries}, _read_entry
        )
