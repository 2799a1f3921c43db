"""Compiled kernels: qmill/compiler.h."""

import ctypes
import itertools
import struct
from collections.abc import Callable, Sequence
from ctypes import POINTER, byref, c_bool, c_char_p, c_double, c_size_t, c_uint64, c_void_p
from typing import NamedTuple

from qmill._library import Handle, declare, declare_checked, decode
from qmill.device import Buffer, Device

Argument = tuple[Buffer, int] | int | float
"""A pointer, as a buffer and an offset in bytes; or a number of the parameter's kind."""

_DumpFunction = ctypes.CFUNCTYPE(None, c_char_p, c_char_p, c_void_p)
_LogFunction = ctypes.CFUNCTYPE(None, c_char_p, c_void_p)
_GRID = struct.Struct("3I")
_INTEGER = struct.Struct("PQ")  # a qm_argument
_REAL = struct.Struct("Pd")


class _Options(ctypes.Structure):
    _fields_ = [
        ("size", c_size_t),
        ("name", c_char_p),
        ("skip_passes", c_char_p),
        ("time_loops", c_bool),
        ("always_compile", c_bool),
        ("dump", _DumpFunction),
        ("dump_user", c_void_p),
    ]


_compile = declare_checked(
    "qm_function_compile", c_void_p, c_char_p, c_size_t, POINTER(_Options), POINTER(c_void_p)
)
_release = declare("qm_function_release", None, c_void_p)
_writes = declare("qm_function_writes", c_bool, c_void_p, c_size_t)
_launch = declare_checked("qm_function_launch", c_void_p, c_void_p, c_char_p, c_char_p, c_size_t)
_take_output = declare_checked("qm_function_take_output", c_void_p, _LogFunction, c_void_p)
_loop = declare(
    "qm_function_loop", c_char_p, c_void_p, c_size_t, POINTER(c_uint64), POINTER(c_double)
)


class LoopTime(NamedTuple):
    place: str
    runs: int
    seconds: float  # summed over the workers


def _pack(argument: Argument) -> bytes:
    if isinstance(argument, tuple):
        return _INTEGER.pack(argument[0].pointer.value, argument[1])
    if isinstance(argument, float):
        return _REAL.pack(0, argument)
    return _INTEGER.pack(0, argument & 0xFFFF_FFFF_FFFF_FFFF)


class Function(Handle):
    """TTIR, compiled for a device. `dump` receives each pass's name and the IR after it."""

    def __init__(
        self,
        device: Device,
        ttir: str,
        *,
        name: str = "TTIR",
        skip_passes: str = "",
        time_loops: bool = False,
        always_compile: bool = False,
        dump: Callable[[str, str], None] | None = None,
    ) -> None:
        super().__init__(_release)
        self.device = device
        options = _Options(
            ctypes.sizeof(_Options), name.encode(), skip_passes.encode(), time_loops, always_compile
        )
        if dump is not None:
            options.dump = _DumpFunction(lambda stage, text, _: dump(decode(stage), decode(text)))
        source = ttir.encode()
        _compile(device.pointer, source, len(source), options, byref(self.pointer))

    def writes(self, parameter: int) -> bool:
        """Whether the kernel is seen to store through a parameter."""
        return bool(_writes(self.pointer, parameter))

    def run(self, grid: tuple[int, int, int], arguments: Sequence[Argument]) -> None:
        """Runs every instance of the grid, and waits for them."""
        try:
            sizes = _GRID.pack(*grid)
        except struct.error:
            raise ValueError(f"a grid's sizes must be from 0 to 2**31 - 1, not {grid}") from None
        _launch(self.pointer, None, sizes, b"".join(map(_pack, arguments)), len(arguments))

    def take_output(self) -> list[str]:
        """The lines that tl.device_print has made since the last call."""
        lines: list[str] = []
        _take_output(self.pointer, _LogFunction(lambda line, _: lines.append(decode(line))), None)
        return lines

    def loop_times(self) -> list[LoopTime]:
        """With `time_loops`, the totals of every launch so far."""
        times = []
        runs, seconds = c_uint64(), c_double()
        for index in itertools.count():
            if (place := _loop(self.pointer, index, byref(runs), byref(seconds))) is None:
                break
            times.append(LoopTime(decode(place), runs.value, seconds.value))
        return times
