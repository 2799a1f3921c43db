"""Loading a kernel on its device, and running it on the caller's arrays."""

import contextlib
import json
import os
import struct
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextvars import ContextVar
from operator import itemgetter
from typing import Any

from triton import knobs
from triton.backends.driver import decompose_descriptor, expand_signature

from qmill._device import Device, shared_device, stop_sharing
from qmill._function import Function
from qmill._launch_list import Launch
from qmill._library import Error, Status
from qmill.triton import profile
from qmill.triton.arrays import is_read_only, memory_of
from qmill.triton.copies import copied_to

Watcher = Callable[["Kernel", Launch, dict[int, Any]], None]
"""Is told of each launch in the host's memory, and of its arrays by parameter."""

_imposed_device: ContextVar[Device | None] = ContextVar("qmill device", default=None)
_watcher: ContextVar[Watcher | None] = ContextVar("qmill watcher", default=None)


@contextlib.contextmanager
def running_on(device: Device, watch: Watcher | None = None) -> Iterator[None]:
    """Overrides the launch options, for generated code that gives none."""
    tokens = _imposed_device.set(device), _watcher.set(watch)
    try:
        yield
    finally:
        _imposed_device.reset(tokens[0])
        _watcher.reset(tokens[1])


def open_device(name: str = "cpu", threads: int = 0, scratch_bytes: int = 0) -> Device:
    """The device that launches with these options run on. It stays open."""
    return shared_device(name, threads, scratch_bytes)


def _print_stage(stage: str, text: str) -> None:
    print(f"// -----// IR Dump After {stage} //----- //\n{text}", file=sys.stderr)


def _is_dumped(name: str) -> bool:
    return os.environ.get("MLIR_ENABLE_DUMP", "").lower() in ("1", "true", "on", name.lower())


class Kernel:
    """What Triton holds as a loaded kernel's function."""

    def __init__(self, name: str, parcel: bytes) -> None:
        self.name = name
        self.given = json.loads(parcel)
        self.prints = "tt.print" in self.given["ttir"]
        self.profiled = bool(self.given["qmill_profile"])
        of_device = itemgetter("qmill_device", "qmill_threads", "qmill_scratch")
        self.device_options = of_device(self.given)
        self.functions: dict[tuple[Device, bool], Function] = {}

    def _compile(self, device: Device, check_bounds: bool) -> Function:
        ttir = self.given["ttir"]
        if not device.uses_host_memory and "tt.int_to_ptr" in ttir and "tt.ptr_to_int" not in ttir:
            cause = f"makes pointers of integers, and {device.name} cannot use the host's addresses"
            raise Error(f"{self.name} {cause}", Status.UNSUPPORTED)
        return Function(
            device,
            ttir,
            name=self.name,
            skip_passes=self.given["qmill_skip"],
            time_loops=self.given["qmill_profile"] == "loops",
            always_compile=knobs.compilation.always_compile,
            check_bounds=check_bounds,
            dump=_print_stage if _is_dumped(self.name) else None,
        )

    def choose(self) -> tuple[Function, bool]:
        """The kernel on the device that it is to run on now, and whether it checks its bounds.
        Generated code always asks for `debug`, and only for the sake of its assertions."""
        imposed = _imposed_device.get()
        key = imposed or shared_device(*self.device_options), self.given["debug"] and not imposed
        function = self.functions.get(key)
        if function is None:
            function = self.functions[key] = self._compile(*key)
        return function, key[1]

    def run(self, function: Function, grid: tuple[int, ...], arguments: bytes) -> None:
        run = function.run_on_host if function.device.uses_host_memory else function.run
        start = time.perf_counter()
        try:
            run(grid, arguments)
        except Error as error:
            if error.status == Status.DEVICE:
                stop_sharing(function.device)
                self.functions.clear()
            raise
        finally:
            if self.profiled:
                profile.record(self.name, function, time.perf_counter() - start)
            if self.prints and self.functions:
                sys.stdout.writelines(f"{line}\n" for line in function.take_output())

    def run_apart(self, function: Function, grid: tuple[int, ...], arguments: bytes) -> None:
        """A DSP cannot be stopped, so after Ctrl-C it is left to itself, and another is opened."""
        outcome: Future[None] = Future()

        def work() -> None:
            try:
                outcome.set_result(self.run(function, grid, arguments))  # type: ignore[func-returns-value]
            except Exception as error:
                outcome.set_exception(error)

        threading.Thread(target=work, daemon=True).start()
        try:
            outcome.result()
        except KeyboardInterrupt:
            stop_sharing(function.device)
            raise


_Getter = Callable[[Any], Any]


def _part(whole: _Getter, part: _Getter) -> _Getter:
    return lambda given: part(whole(given))


def _leaves(kinds: Iterable[Any], whole: _Getter | None = None) -> Iterator[tuple[str, _Getter]]:
    """The kernel's parameters in TTIR, where constants and tuples are gone, and how to get each."""
    for index, kind in enumerate(kinds):
        get = itemgetter(index) if whole is None else _part(whole, itemgetter(index))
        if isinstance(kind, tuple):
            yield from _leaves(kind, get)
        elif kind.startswith("tensordesc"):
            yield from _leaves(expand_signature([kind], None, ""), _part(get, decompose_descriptor))
        elif kind != "constexpr":
            yield kind, get


class Launcher:
    """Runs a kernel and waits for it, since nothing else would before the arrays are read."""

    def __init__(self, source: Any, metadata: Any) -> None:
        self.parameters = [(kind[0], get) for kind, get in _leaves(source.signature.values())]
        self.pointers = {i: get for i, (kind, get) in enumerate(self.parameters) if kind == "*"}
        numbers = ["d" if kind in "fb" else "Q" for kind, _ in self.parameters]
        self.pack = struct.Struct("".join(f"PN{number}" for number in numbers)).pack
        self.written: list[_Getter] | None = None  # known once the kernel is compiled

    def launch(self, kernel: Kernel, grid: tuple[int, ...], given: tuple[Any, ...]) -> None:
        function, exact = kernel.choose()
        fields: list[Any] = []  # of an array of qm_host_argument
        for kind, get in self.parameters:
            if kind == "*":
                fields += memory_of(get(given), exact)
            elif kind in "iu":
                fields += 0, 0, int(get(given)) & 0xFFFF_FFFF_FFFF_FFFF
            else:
                fields += 0, 0, float(get(given))
        if self.written is None:
            self.written = [get for i, get in self.pointers.items() if function.writes(i)]
        for get in self.written:
            if is_read_only(get(given)):
                raise ValueError(f"{function.name} stores to an array that is read-only")
        arguments = self.pack(*fields)
        if not function.device.uses_host_memory:
            writable = {i: not is_read_only(get(given)) for i, get in self.pointers.items()}
            with copied_to(function.device, arguments, writable) as copies:
                kernel.run_apart(function, grid, copies)
            return
        if watch := _watcher.get():
            arrays = {index: get(given) for index, get in self.pointers.items()}
            watch(kernel, Launch(function, grid, arguments), arrays)
        kernel.run(function, grid, arguments)

    def __call__(
        self,
        x: int,
        y: int,
        z: int,
        stream: object,
        kernel: Kernel,
        packed_metadata: object,
        launch_metadata: object,
        enter_hook: Any,
        exit_hook: Any,
        *given: Any,
    ) -> None:
        if enter_hook is not None:
            enter_hook(launch_metadata)
        self.launch(kernel, (x, y, z), given)
        if exit_hook is not None:
            exit_hook(launch_metadata)
