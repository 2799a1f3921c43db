"""Devices and their memory: qmill/device.h."""

import itertools
import logging
import os
from ctypes import POINTER, byref, c_char_p, c_size_t, c_uint64, c_void_p

from qmill import _abi
from qmill._library import (
    Handle,
    c_string,
    declare,
    declare_checked,
    decode,
    printable,
    result_in,
    unsigned,
)

_name = declare("qm_device_name", c_char_p, c_size_t)
_open = declare_checked("qm_device_open", c_char_p, POINTER(_abi.qm_device_options), c_void_p)
_close = declare("qm_device_close", None, c_void_p)
_info = declare("qm_device_get_info", POINTER(_abi.qm_device_info), c_void_p)
_counter = declare("qm_device_counter", c_char_p, c_void_p, c_size_t, POINTER(c_uint64))
_create = declare_checked("qm_buffer_create", c_void_p, c_size_t, c_void_p)
_wrap = declare_checked("qm_buffer_wrap", c_void_p, c_void_p, c_size_t, c_void_p)
release_buffer = declare("qm_buffer_release", None, c_void_p)
write_buffer = declare_checked("qm_buffer_write", c_void_p, c_size_t, c_void_p, c_size_t)
read_buffer = declare_checked("qm_buffer_read", c_void_p, c_size_t, c_void_p, c_size_t)

_log = _abi.qm_log_fn(lambda message, _: logging.getLogger("qmill").warning(printable(message)))


def device_names() -> list[str]:
    """The names that Device knows. Opening one fails if its hardware or driver is missing."""
    return [decode(name) for name in itertools.takewhile(bool, map(_name, itertools.count()))]


class Device(Handle):
    """An open device, such as "cpu" or "cuda". Zero leaves an option to the device.

    `ordinal` picks among GPUs. `queues` share the threads out, so that streams run side by side.
    `cpu_mask` has a bit for each CPU that they may run on.
    """

    def __init__(
        self,
        name: str = "cpu",
        *,
        ordinal: int = 0,
        threads: int = 0,
        queues: int = 0,
        scratch_bytes: int = 0,
        cpu_mask: int = 0,
    ) -> None:
        super().__init__(_close)
        options = _abi.qm_device_options(
            ordinal=unsigned("ordinal", ordinal),
            threads=unsigned("threads", threads),
            queues=unsigned("queues", queues),
            scratch_bytes=unsigned("scratch_bytes", scratch_bytes, 63),
            log=_log,
            cpu_mask=c_string(f"{cpu_mask:x}") if cpu_mask else None,
        )
        _open(c_string(name), options, result_in(self))
        info = _info(self).contents
        self.name = name
        self.description = decode(info.description)
        self.isa = decode(info.isa)
        self.threads: int = info.threads
        self.uses_host_memory: bool = info.memory_bytes == 0

    def __repr__(self) -> str:
        return f"<qmill.Device {self.name}: {self.isa}, {self.threads} threads>"

    def counters(self) -> dict[str, int]:
        """The running totals that some devices keep, such as a DSP's "dma_bytes"."""
        totals = {}
        value = c_uint64()
        for index in itertools.count():
            if (name := _counter(self, index, byref(value))) is None:
                break
            totals[decode(name)] = value.value
        return totals


_shared: dict[tuple[str, int, int], Device] = {}


def shared_device(name: str, threads: int, scratch_bytes: int) -> Device:
    """One device for all who ask with the same options, so that they share its threads."""
    key = name, threads, scratch_bytes
    return _shared.get(key) or _shared.setdefault(
        key, Device(name, threads=threads, scratch_bytes=scratch_bytes)
    )


def stop_sharing(device: Device) -> None:
    """The next to ask gets a new device, in the place of one that is lost."""
    for key, shared in _shared.copy().items():  # another thread may be adding one
        if shared is device:
            _shared.pop(key, None)


os.register_at_fork(after_in_child=_shared.clear)


def as_device(device: Device | str) -> Device:
    return device if isinstance(device, Device) else shared_device(device, 0, 0)


class Buffer(Handle):
    """Zeroed memory of the device; or, with an `address`, the caller's, which must outlive it."""

    def __init__(self, device: Device, size: int, *, address: int | None = None) -> None:
        super().__init__(release_buffer)
        if address is None:
            _create(device, size, result_in(self))
        else:
            _wrap(device, address, size, result_in(self))
