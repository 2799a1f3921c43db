"""Compiled kernels: qmill/compiler.h."""

import itertools
import struct
from collections import Counter
from collections.abc import Callable, Sequence
from ctypes import POINTER, byref, c_bool, c_char_p, c_double, c_size_t, c_uint64, c_void_p
from typing import NamedTuple

from qmill import _abi
from qmill._device import Buffer, Device
from qmill._library import (
    Handle,
    address_of,
    c_string,
    declare,
    declare_checked,
    decode,
    result_in,
)

Argument = tuple[Buffer, int] | int | float
"""A pointer, as a buffer and an offset in bytes; or a number of the parameter's kind."""

launch_counts: Counter[str] = Counter()
"""By the name of the kernel."""

_GRID = struct.Struct("3I")
_INTEGER = struct.Struct("PQ")  # a qm_argument
_REAL = struct.Struct("Pd")

_compile = declare_checked(
    "qm_function_compile", c_void_p, c_char_p, c_size_t, POINTER(_abi.qm_compile_options), c_void_p
)
_release = declare("qm_function_release", None, c_void_p)
_writes = declare("qm_function_writes", c_bool, c_void_p, c_size_t)
_launch = declare_checked("qm_function_launch", c_void_p, c_void_p, c_char_p, c_char_p, c_size_t)
_take_output = declare_checked("qm_function_take_output", c_void_p, _abi.qm_log_fn, c_void_p)
_loop = declare(
    "qm_function_loop", c_char_p, c_void_p, c_size_t, POINTER(c_uint64), POINTER(c_double)
)


class LoopTime(NamedTuple):
    place: str
    runs: int
    seconds: float  # summed over the workers


def _pack(argument: Argument) -> bytes:
    if isinstance(argument, tuple):
        return _INTEGER.pack(address_of(argument[0]), argument[1])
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
        self.name = name
        options = _abi.qm_compile_options(
            name=c_string(name),
            skip_passes=c_string(skip_passes),
            time_loops=time_loops,
            always_compile=always_compile,
        )
        if dump is not None:
            options.dump = _abi.qm_dump_fn(lambda stage, text, _: dump(decode(stage), decode(text)))
        source = ttir.encode()
        _compile(device, source, len(source), options, result_in(self))

    def writes(self, parameter: int) -> bool:
        """Whether the kernel is seen to store through a parameter."""
        return bool(_writes(self, parameter))

    def run(self, grid: tuple[int, int, int], arguments: Sequence[Argument]) -> None:
        """Runs every instance of the grid, and waits for them."""
        try:
            sizes = _GRID.pack(*grid)
        except struct.error:
            raise ValueError(f"a grid's sizes must be from 0 to 2**31 - 1, not {grid}") from None
        _launch(self, None, sizes, b"".join(map(_pack, arguments)), len(arguments))
        launch_counts[self.name] += 1

    def take_output(self) -> list[str]:
        """The lines that tl.device_print has made since the last call."""
        lines: list[str] = []
        _take_output(self, _abi.qm_log_fn(lambda line, _: lines.append(decode(line))), None)
        return lines

    def loop_times(self) -> list[LoopTime]:
        """With `time_loops`, the totals of every launch so far."""
        times = []
        runs, seconds = c_uint64(), c_double()
        for index in itertools.count():
            if (place := _loop(self, index, byref(runs), byref(seconds))) is None:
                break
            times.append(LoopTime(decode(place), runs.value, seconds.value))
        return times
