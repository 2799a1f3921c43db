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
_HOST_LAUNCH = struct.Struct("P4I")  # a qm_host_launch
_MOST_PARAMETERS = 60
_main_thread = threading.main_thread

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


def run_all_on_host(launches: bytes, count: int, arguments: bytes) -> None:
    """Ctrl-C stops the launches, unless the program handles SIGINT itself and so may go on."""
    interruptibly = (
        _signal.getsignal(_signal.SIGINT) is _signal.default_int_handler
        and threading.get_ident() == _main_thread().ident
    )
    if status := _run_on_host(launches, count, arguments, interruptibly):
        check(status)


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
        self.written = [index for index in range(_MOST_PARAMETERS) if _writes(self, index)]
        """The parameters that the kernel is seen to store through."""

    def describe_launch(self, grid: tuple[int, ...], argument_count: int) -> bytes:
        """A qm_host_launch."""
        try:
            return _HOST_LAUNCH.pack(self._as_parameter_.value, *grid, argument_count)
        except struct.error:
            raise ValueError(f"a grid's sizes must be from 0 to 2**31 - 1, not {grid}") from None

    def run_on_host(self, grid: tuple[int, ...], arguments: bytes) -> None:
        """Runs every instance of the grid on an array of qm_host_argument, and waits for them."""
        launch = self.describe_launch(grid, len(arguments) // HOST_ARGUMENT_BYTES)
        run_all_on_host(launch, 1, arguments)
        launch_counts[self.name] += 1

    def run(self, grid: tuple[int, ...], arguments: bytes) -> None:
        """The same for an array of qm_argument, on any device. Ctrl-C does not stop it."""
        count = len(arguments) // _ARGUMENT_BYTES
        sizes = self.describe_launch(grid, count)[_abi.qm_host_launch.grid.offset :]
        _launch(self, None, sizes, arguments, count)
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
