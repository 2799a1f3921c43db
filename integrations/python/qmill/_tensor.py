"""Quantized tensors in the host's memory: qmill/format.h."""

import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from ctypes import POINTER, byref, c_char_p, c_size_t, c_uint32, c_void_p

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qmill import _abi
from qmill._device import Device, as_device
from qmill._library import c_string, declare, declare_checked, decode
from qmill._weights import Transposed, Weights, as_floats

_type_name = declare("qm_type_name", c_char_p, c_uint32)
_type_from_name = declare_checked("qm_type_from_name", c_char_p, POINTER(c_uint32))
_block_size = declare("qm_type_block_size", c_size_t, c_uint32)
_row_size = declare_checked("qm_row_size", c_uint32, c_size_t, POINTER(c_size_t))
_quantize = declare_checked("qm_encode_row", c_uint32, c_void_p, c_size_t, c_void_p)
_dequantize = declare_checked("qm_decode_row", c_uint32, c_void_p, c_size_t, c_void_p)

_PIECE = 1 << 20  # elements: small enough to share out, and to keep Ctrl-C prompt


def _type_id(name: str) -> int:
    found = c_uint32()
    _type_from_name(c_string(name), byref(found))
    return found.value


def _row_bytes(type_id: int, count: int) -> int:
    size = c_size_t()
    _row_size(type_id, count, byref(size))
    return size.value


def block_size(type: str) -> int:
    """The elements in one block of a type. A row must be a whole number of blocks."""
    return int(_block_size(_type_id(type)))


def _in_pieces(rows: int, length: int, work: Callable[[slice], None]) -> None:
    step = max(1, _PIECE // max(1, length))
    if rows <= step:
        work(slice(0, rows))
        return
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(work, (slice(first, first + step) for first in range(0, rows, step))))


class Tensor:
    """Encoded rows, from quantize(), from a GGUF, or over your own `data`.

    `data` is uint8, with the bytes of one row in its last dimension. `shape` is that of the values,
    in NumPy's order, so a matrix of weights is (outputs, inputs).
    """

    def __init__(self, data: NDArray[np.uint8], type: str) -> None:
        if data.dtype != np.uint8 or not 1 <= data.ndim <= _abi.QM_MAX_DIMS:
            raise ValueError(f"data must be uint8, in 1 to {_abi.QM_MAX_DIMS} dimensions")
        type_id, block = _type_id(type), block_size(type)
        blocks, rest = divmod(data.shape[-1], _row_bytes(type_id, block))
        if rest != 0:
            raise ValueError(f"rows of {data.shape[-1]} bytes are not whole blocks of {type}")
        self._fill(np.ascontiguousarray(data), type_id, (*data.shape[:-1], blocks * block))

    def _fill(self, data: NDArray[np.uint8], type_id: int, shape: tuple[int, ...]) -> None:
        self._data = data
        self._type_id = type_id
        self._shape = shape
        self._is_mapped = False

    @classmethod
    def _in_file(cls, data: NDArray[np.uint8], type_id: int, shape: tuple[int, ...]) -> "Tensor":
        """The bytes of a type that qmill does not know stay flat."""
        if _block_size(type_id) != 0:
            data = data.reshape(*shape[:-1], _row_bytes(type_id, shape[-1]))
        tensor = cls.__new__(cls)
        tensor._fill(data, type_id, shape)
        tensor._is_mapped = True
        return tensor

    @property
    def data(self) -> NDArray[np.uint8]:
        return self._data.view()

    @property
    def type(self) -> str:
        return decode(_type_name(self._type_id) or b"type %d" % self._type_id)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    def __repr__(self) -> str:
        return f"<qmill.Tensor {self.type} {self.shape}>"

    def __reduce__(self) -> tuple[object, ...]:
        """A copy is in ordinary memory, whose pages must not be given back as a file's are."""
        return Tensor, (self._data, self.type)

    def __getitem__(self, index: int | slice) -> "Tensor":
        """Some rows of a matrix, or some matrices of a stack of experts."""
        if len(self.shape) == 1 or not isinstance(index, int | np.integer | slice):
            raise IndexError("a tensor takes one integer or slice, which cannot cut into its rows")
        return Tensor(self._data[index], self.type)

    def decode(self) -> NDArray[np.float32]:
        """The values, bit for bit as ggml dequantizes them."""
        _dequantize(self._type_id, None, 0, None)  # refuses a type before its values take memory
        rows, length = math.prod(self.shape[:-1]), self.shape[-1]
        encoded = self._data.reshape(rows, self._data.shape[-1])
        values = np.empty((rows, length), np.float32)

        def work(piece: slice) -> None:
            part = values[piece]
            _dequantize(self._type_id, encoded[piece].ctypes.data, part.size, part.ctypes.data)

        _in_pieces(rows, length, work)
        return values.reshape(self.shape)

    def to(self, device: Device | str = "cpu") -> Weights:
        """The matrix packed for a device's kernels, which pays when it is used more than once."""
        flags = _abi.QM_WEIGHTS_MUST_PACK | (_abi.QM_WEIGHTS_MAPPED if self._is_mapped else 0)
        return Weights(self, as_device(device), flags)

    @property
    def T(self) -> Transposed:
        """For `x @ tensor.T`, which reads the bytes where they are, on the CPU."""
        return Weights(self, as_device("cpu"), _abi.QM_WEIGHTS_IN_PLACE).T


def quantize(values: ArrayLike, type: str) -> Tensor:
    """Encodes each row of `values`, its last dimension, as a type such as "q4_k"."""
    array = np.atleast_1d(values)
    type_id = _type_id(type)
    rows, length = math.prod(array.shape[:-1]), array.shape[-1]
    matrix = array.reshape(rows, length)
    data = np.empty((rows, _row_bytes(type_id, length)), np.uint8)

    def work(piece: slice) -> None:
        part = as_floats(matrix[piece])
        _quantize(type_id, part.ctypes.data, part.size, data[piece].ctypes.data)

    _in_pieces(rows, length, work)
    return Tensor(data.reshape(*array.shape[:-1], data.shape[1]), type)
