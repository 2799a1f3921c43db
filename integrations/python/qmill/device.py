"""Devices and their memory: qmill/device.h."""

import ctypes
import itertools
from ctypes import POINTER, byref, c_char_p, c_size_t, c_uint32, c_uint64, c_void_p

from qmill._library import Handle, declare, declare_checked, decode


class _Options(ctypes.Structure):
    _fields_ = [
        ("size", c_size_t),
        ("threads", c_uint32),
        ("queues", c_uint32),
        ("scratch_bytes", c_size_t),
    ]


class _Info(ctypes.Structure):
    _fields_ = [
        ("name", c_char_p),
        ("description", c_char_p),
        ("isa", c_char_p),
        ("features", c_char_p),
        ("threads", c_uint32),
        ("queues", c_uint32),
        ("packing_bytes", c_size_t),
        ("l1_bytes", c_size_t),
        ("l2_bytes", c_size_t),
        ("scratch_bytes", c_size_t),
        ("least_scratch_bytes", c_size_t),
        ("memory_bytes", c_size_t),
    ]


_open = declare_checked("qm_device_open", c_char_p, POINTER(_Options), POINTER(c_void_p))
_close = declare("qm_device_close", None, c_void_p)
_info = declare("qm_device_get_info", POINTER(_Info), c_void_p)
_counter = declare("qm_device_counter", c_char_p, c_void_p, c_size_t, POINTER(c_uint64))
_create = declare_checked("qm_buffer_create", c_void_p, c_size_t, POINTER(c_void_p))
_wrap = declare_checked("qm_buffer_wrap", c_void_p, c_void_p, c_size_t, POINTER(c_void_p))
_release = declare("qm_buffer_release", None, c_void_p)
_write = declare_checked("qm_buffer_write", c_void_p, c_size_t, c_void_p, c_size_t)
_read = declare_checked("qm_buffer_read", c_void_p, c_size_t, c_void_p, c_size_t)


class Device(Handle):
    """An open device, such as "cpu" or "hexagon-sim". Zero leaves an option to the device."""

    def __init__(self, name: str = "cpu", *, threads: int = 0, scratch_bytes: int = 0) -> None:
        super().__init__(_close)
        if not 0 <= threads < 2**32 or not 0 <= scratch_bytes < 2**63:
            raise ValueError("threads or scratch_bytes is out of range")
        options = _Options(ctypes.sizeof(_Options), threads, 0, scratch_bytes)
        _open(name.encode(), options, byref(self.pointer))
        info = _info(self.pointer).contents
        self.name = name
        self.isa = decode(info.isa)
        self.threads: int = info.threads
        self.uses_host_memory: bool = info.memory_bytes == 0

    def counters(self) -> dict[str, int]:
        """The running totals that some devices keep, such as a DSP's "dma_bytes"."""
        totals = {}
        value = c_uint64()
        for index in itertools.count():
            if (name := _counter(self.pointer, index, byref(value))) is None:
                break
            totals[decode(name)] = value.value
        return totals


class Buffer(Handle):
    """Zeroed memory of the device; or, with an `address`, the caller's, which must outlive it."""

    def __init__(self, device: Device, size: int, *, address: int | None = None) -> None:
        super().__init__(_release)
        self.size = size
        if address is None:
            _create(device.pointer, size, byref(self.pointer))
        else:
            _wrap(device.pointer, address, size, byref(self.pointer))

    def copy_from(self, address: int, size: int, offset: int = 0) -> None:
        _write(self.pointer, offset, address, size)

    def copy_to(self, address: int, size: int, offset: int = 0) -> None:
        _read(self.pointer, offset, address, size)
