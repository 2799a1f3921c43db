"""Weights on a device, and their products with arrays."""

import math
from ctypes import POINTER, c_uint32, c_uint64, c_void_p, pointer
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qmill import _abi
from qmill._device import Buffer, Device, read_buffer, release_buffer, write_buffer
from qmill._library import Error, Handle, Status, declare, declare_checked

if TYPE_CHECKING:
    from qmill._tensor import Tensor

_view = declare(
    "qm_tensor_view", _abi.qm_tensor, c_void_p, c_uint64, c_uint32, c_uint64, c_uint64, c_uint64
)
_load = declare_checked(
    "qm_weights_load", c_void_p, POINTER(_abi.qm_gguf_tensor), c_uint32, POINTER(_abi.qm_tensor)
)
_run = declare_checked("qm_op_run", c_void_p, POINTER(_abi.qm_op))


def as_floats(values: ArrayLike) -> NDArray[np.float32]:
    """The array itself if it is aligned, contiguous float32, and otherwise such a copy."""
    array = np.asarray(values).astype(np.float32, order="C", casting="same_kind", copy=False)
    return array if array.flags.aligned else array.copy()


class Rows:
    """Rows of floats on a device. On the CPU they are `array` itself."""

    def __init__(self, device: Device, array: NDArray[np.float32]) -> None:
        self.device = device
        self.array = array
        address = array.ctypes.data if device.uses_host_memory else None
        self.buffer = Buffer(device, array.nbytes, address=address)
        count = math.prod(array.shape[:-1])
        self.view = _view(self.buffer, 0, _abi.QM_TYPE_F32, array.shape[-1], count, 1)

    @classmethod
    def upload(cls, device: Device, values: ArrayLike) -> "Rows":
        array = as_floats(values)
        if array.ndim == 0:
            raise ValueError("x must be an array, not a scalar")
        rows = cls(device, array)
        if not device.uses_host_memory:
            write_buffer(rows.buffer, 0, array.ctypes.data, array.nbytes)
        return rows

    def download(self) -> NDArray[np.float32]:
        if not self.device.uses_host_memory:
            read_buffer(self.buffer, 0, self.array.ctypes.data, self.array.nbytes)
        return self.array


class Weights(Handle):
    """A matrix on a device, from Tensor.to(). Multiply with `x @ weights.T`."""

    def __init__(self, tensor: "Tensor", device: Device, flags: int) -> None:
        if len(tensor.shape) != 2:
            raise ValueError(f"weights are a matrix, not of shape {tensor.shape}: index it first")
        read_in_place: list[Tensor] = []
        super().__init__(release_buffer, read_in_place)
        self.device = device
        self.type = tensor.type
        self.shape = tensor.shape
        self._data_shape = tensor.data.shape
        self._view = _abi.qm_tensor()
        source = _abi.qm_gguf_tensor(
            type=tensor._type_id,
            dims=2,
            shape=_abi.Dims(self.shape[1], self.shape[0], 1, 1),
            data=tensor.data.ctypes.data,
            bytes=tensor.data.nbytes,
        )
        try:
            _load(device, source, flags, self._view)
        except Error as error:
            if error.status != Status.MEMORY or not device.uses_host_memory:
                raise
            flags = _abi.QM_WEIGHTS_IN_PLACE
            _load(device, source, flags, self._view)
        self._as_parameter_.value = self._view.buffer
        if flags & _abi.QM_WEIGHTS_IN_PLACE:
            read_in_place.append(tensor)

    def __repr__(self) -> str:
        return f"<qmill.Weights {self.type} {self.shape} on {self.device.name}>"

    @property
    def T(self) -> "Transposed":
        return Transposed(self)

    def read(self) -> NDArray[np.uint8]:
        """A copy of the bytes that the weights were loaded from."""
        data = np.empty(self._data_shape, np.uint8)
        read_buffer(self, 0, data.ctypes.data, data.nbytes)
        return data


def describe_product(x: Rows, weights: Weights) -> tuple[_abi.qm_op, Rows]:
    """The op that multiplies them, and the rows that it will fill."""
    outputs, inputs = weights.shape
    if x.array.shape[-1] != inputs:
        raise ValueError(f"x has the shape {x.array.shape}, but the weights need rows of {inputs}")
    out = Rows(weights.device, np.empty((*x.array.shape[:-1], outputs), np.float32))
    op = _abi.qm_op(kind=_abi.QM_OP_MATMUL, out=pointer(out.view))
    getattr(op, "in")[:2] = pointer(weights._view), pointer(x.view)
    return op, out


class Transposed:
    """The right side of `x @ weights.T`."""

    __array_ufunc__ = None  # makes NumPy leave the product to __rmatmul__

    def __init__(self, weights: Weights) -> None:
        self._weights = weights

    def __rmatmul__(self, x: ArrayLike) -> NDArray[np.float32]:
        rows = Rows.upload(self._weights.device, x)
        op, out = describe_product(rows, self._weights)
        _run(self._weights.device, op)
        return out.download()
