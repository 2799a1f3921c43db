"""Compiled kernels: qmill/compiler.h."""

import _signal  # type: ignore[import-not-found]  # `signal` wraps it in slow enums
import itertools
import struct
import threading
from collections import Counter
from collections.abc import Callable
from ctypes import (
    POINTER,
    byref,
    c_bool,
    c_char_p,
    c_double,
    c_int,
    c_size_t,
    c_uint64,
    c_void_p,
    sizeof,
)
from typing import NamedTuple

from qmill import _abi
from qmill._device import Device
from qmill._library import (
    Handle,
    address_of,
    c_string,
    check,
    declare,
    declare_checked,
    decode,
    result_in,
)

launch_counts: Counter[str] = Counter()
"""By the name of the kernel."""

HOST_ARGUMENT_BYTES = sizeof(_abi.qm_host_argument)
_ARGUMENT_BYTES = struct.calcsize("PQ")  # of a qm_argument
_GRID = struct.Struct("3I")
_HOST_LAUNCH = struct.Struct("P3II")  # a qm_host_launch
_main_thread = threading.main_thread

# Listening for Ctrl-C takes two system calls, so a few instances without loops are left to finish.
_BRIEF_INSTANCES = 16

_compile = declare_checked(
    "qm_function_compile", c_void_p, c_char_p, c_size_t, POINTER(_abi.qm_compile_options), c_void_p
)
_release = declare("qm_function_release", None, c_void_p)
_writes = declare("qm_function_writes", c_bool, c_void_p, c_size_t)
_launch = declare_checked("qm_function_launch", c_void_p, c_void_p, c_char_p, c_char_p, c_size_t)
_run_on_host = declare("qm_function_run_on_host", c_int, c_char_p, c_size_t, c_char_p, c_bool)
_take_output = declare_checked("qm_function_take_output", c_void_p, _abi.qm_log_fn, c_void_p)
_loop = declare(
    "qm_function_loop", c_char_p, c_void_p, c_size_t, POINTER(c_uint64), POINTER(c_double)
)


class LoopTime(NamedTuple):
    place: str
    runs: int
    seconds: float  # summed over the workers


def _bad_grid(grid: tuple[int, ...]) -> ValueError:
    return ValueError(f"a grid's sizes must be from 0 to 2**31 - 1, not {grid}")


def _heeds_ctrl_c() -> bool:
    """A program that handles SIGINT itself may go on, and would want the results."""
    return (
        _signal.getsignal(_signal.SIGINT) is _signal.default_int_handler
        and threading.get_ident() == _main_thread().ident
    )


def run_all_on_host(launches: bytes, count: int, arguments: bytes) -> None:
    check(_run_on_host(launches, count, arguments, _heeds_ctrl_c()))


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
        check_bounds: bool = False,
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
            check_bounds=check_bounds,
        )
        if dump is not None:
            options.dump = _abi.qm_dump_fn(lambda stage, text, _: dump(decode(stage), decode(text)))
        source = ttir.encode()
        _compile(device, source, len(source), options, result_in(self))
        self._address = address_of(self)
        self._has_loops = "scf.for" in ttir or "scf.while" in ttir

    def writes(self, parameter: int) -> bool:
        """Whether the kernel is seen to store through it. Some stores cannot be traced."""
        return bool(_writes(self, parameter))

    def describe_launch(self, grid: tuple[int, ...], arguments: bytes) -> bytes:
        """A qm_host_launch, for an array of qm_host_argument."""
        x, y, z = grid
        try:
            return _HOST_LAUNCH.pack(self._address, x, y, z, len(arguments) // HOST_ARGUMENT_BYTES)
        except struct.error:
            raise _bad_grid(grid) from None

    def run_on_host(self, grid: tuple[int, ...], arguments: bytes) -> None:
        """Runs every instance of the grid on an array of qm_host_argument, and waits for them."""
        launch = self.describe_launch(grid, arguments)
        may_last = self._has_loops or grid[0] * grid[1] * grid[2] > _BRIEF_INSTANCES
        if status := _run_on_host(launch, 1, arguments, may_last and _heeds_ctrl_c()):
            check(status)
        launch_counts[self.name] += 1

    def run(self, grid: tuple[int, ...], arguments: bytes) -> None:
        """The same for an array of qm_argument, on any device. Ctrl-C does not stop it."""
        try:
            sizes = _GRID.pack(*grid)
        except struct.error:
            raise _bad_grid(grid) from None
        _launch(self, None, sizes, arguments, len(arguments) // _ARGUMENT_BYTES)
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
