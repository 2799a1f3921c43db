"""Work in the background: qmill/stream.h."""

import contextlib
import weakref
from ctypes import POINTER, byref, c_bool, c_double, c_void_p

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qmill import _abi
from qmill._device import Device, as_device
from qmill._library import Error, Handle, declare, declare_checked, result_in
from qmill._weights import Rows, Weights, describe_product

_create = declare_checked("qm_stream_create", c_void_p, c_void_p)
_release = declare("qm_stream_release", None, c_void_p)
_submit = declare_checked("qm_stream_submit", c_void_p, POINTER(_abi.qm_op))
_synchronize = declare_checked("qm_stream_synchronize", c_void_p)
_wait = declare_checked("qm_stream_wait", c_void_p, c_void_p)
_create_event = declare_checked("qm_event_create", c_void_p, c_void_p)
_release_event = declare("qm_event_release", None, c_void_p)
_record = declare_checked("qm_event_record", c_void_p, c_void_p)
_query_event = declare_checked("qm_event_query", c_void_p, POINTER(c_bool))
_synchronize_event = declare_checked("qm_event_synchronize", c_void_p)
_elapsed = declare_checked("qm_event_elapsed", c_void_p, c_void_p, POINTER(c_double))


class Event(Handle):
    """A point in a stream's work, from Stream.record()."""

    def __init__(self, stream: "Stream") -> None:
        super().__init__(_release_event)
        _create_event(stream.device, result_in(self))
        _record(self, stream._handle)

    def done(self) -> bool:
        complete = c_bool()
        _query_event(self, byref(complete))
        return complete.value

    def synchronize(self) -> None:
        _synchronize_event(self)

    def seconds_since(self, start: "Event") -> float:
        """Waits for both events."""
        seconds = c_double()
        _elapsed(start, self, byref(seconds))
        return seconds.value


class Result:
    """A product that a stream is working on. It can feed another, without leaving the device."""

    def __init__(self, rows: Rows, event: Event) -> None:
        self._rows = rows
        self.event = event

    def numpy(self) -> NDArray[np.float32]:
        """Waits for the values."""
        self.event.synchronize()
        return self._rows.download()


def _drain(handle: Handle, in_use: object) -> None:
    """As an argument of the finalizer, `in_use` stays alive until the stream's work is done."""
    with contextlib.suppress(Error):
        _synchronize(handle)


class Stream:
    """Runs products in order, while Python goes on. Use it from one thread at a time."""

    def __init__(self, device: Device | str = "cpu") -> None:
        self.device = as_device(device)
        self._handle = Handle(_release)
        _create(self.device, result_in(self._handle))
        # The library reads and writes these arrays until their event, so they must stay.
        self._in_use: list[tuple[Event, Rows, Weights, Rows]] = []
        weakref.finalize(self, _drain, self._handle, self._in_use)

    def matmul(self, x: ArrayLike | Result, weights: Weights) -> Result:
        """Starts `x @ weights.T`. An array is not copied, so leave it alone until that is done."""
        while self._in_use and self._in_use[0][0].done():
            del self._in_use[0]
        if isinstance(x, Result):
            self.wait(x.event)
        rows = x._rows if isinstance(x, Result) else Rows.upload(self.device, x)
        op, out = describe_product(rows, weights)
        try:
            _submit(self._handle, op)
            event = self.record()
            self._in_use.append((event, rows, weights, out))
        except BaseException:
            _drain(self._handle, None)
            raise
        return Result(out, event)

    def record(self) -> Event:
        return Event(self)

    def wait(self, event: Event) -> None:
        """Holds later work back until the event, which may be another stream's."""
        _wait(self._handle, event)

    def synchronize(self) -> None:
        _synchronize(self._handle)
        self._in_use.clear()
