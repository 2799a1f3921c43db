"""Loading a kernel on its device, and running it on the caller's arrays."""

import contextlib
import functools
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

from qmill._device import Buffer, Device, read_buffer, shared_device, stop_sharing, write_buffer
from qmill._function import Function
from qmill._library import Error, Status, address_of
from qmill.triton import profile
from qmill.triton.arrays import Memory, memory_of

_imposed_device: ContextVar[Device | None] = ContextVar("qmill device", default=None)


@contextlib.contextmanager
def running_on(device: Device) -> Iterator[None]:
    """Overrides the launch options, for generated code that gives none."""
    token = _imposed_device.set(device)
    try:
        yield
    finally:
        _imposed_device.reset(token)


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
        self.device_options = [
            self.given[f"qmill_{key}"] for key in ("device", "threads", "scratch")
        ]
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
        if key not in self.functions:
            self.functions[key] = self._compile(*key)
        return self.functions[key], key[1]

    def run(self, function: Function, grid: tuple[int, ...], arguments: bytes) -> None:
        start = time.perf_counter()
        try:
            function.run(grid, arguments)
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


@functools.lru_cache(maxsize=4096)
def _wrapped(device: Device, begin: int, size: int) -> tuple[int, Buffer]:
    """A wrapping buffer is only an address range, so a later array there can reuse it."""
    buffer = Buffer(device, size, address=begin)
    return address_of(buffer), buffer


def _merged_ranges(memories: Iterable[Memory]) -> list[list[int]]:
    ranges: list[list[int]] = []
    for memory in sorted(memories, key=lambda memory: memory.begin):
        if ranges and memory.begin < ranges[-1][1]:
            ranges[-1][1] = max(ranges[-1][1], memory.end)
        else:
            ranges.append([memory.begin, memory.end])
    return ranges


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
        leaves = list(enumerate(_leaves(source.signature.values())))
        self.count = len(leaves)
        self.pointers = [(i, get) for i, (kind, get) in leaves if kind[0] == "*"]
        self.reals = [(i, get) for i, (kind, get) in leaves if kind[0] in "fb"]
        self.integers = [(i, get) for i, (kind, get) in leaves if kind[0] in "iu"]
        self.pack = struct.Struct(
            "".join("Pd" if kind[0] in "fb" else "PQ" for _, (kind, _) in leaves)
        ).pack

    def _memory(self, function: Function, index: int, value: Any, exact: bool) -> Memory:
        memory = memory_of(value, exact)
        if not memory.writable and function.writes(index):
            raise ValueError(f"{function.name} stores to an array that is read-only")
        return memory

    def launch(self, kernel: Kernel, grid: tuple[int, ...], given: tuple[Any, ...]) -> None:
        function, exact = kernel.choose()
        fields: list[Any] = [0] * (2 * self.count)  # each argument's buffer, and its number
        for index, get in self.integers:
            fields[2 * index + 1] = int(get(given)) & 0xFFFF_FFFF_FFFF_FFFF
        for index, get in self.reals:
            fields[2 * index + 1] = float(get(given))
        device = function.device
        if not device.uses_host_memory:
            memories = {i: self._memory(function, i, get(given), exact) for i, get in self.pointers}
            self._run_on_copies(kernel, function, grid, fields, memories)
            return
        buffers = []  # which must outlast the launch
        for index, get in self.pointers:
            value = get(given)
            if getattr(value, "is_cpu", False) and not exact:  # the usual case, in the least time
                storage = value.untyped_storage()
                begin, size = storage.data_ptr(), storage.nbytes()
                address = value.data_ptr() or begin
            else:
                address, begin, end, _ = self._memory(function, index, value, exact)
                size = end - begin
            buffers.append(_wrapped(device, begin, size))
            fields[2 * index] = buffers[-1][0]
            fields[2 * index + 1] = address - begin
        kernel.run(function, grid, self.pack(*fields))

    def _run_on_copies(
        self,
        kernel: Kernel,
        function: Function,
        grid: tuple[int, ...],
        fields: list[Any],
        memories: dict[int, Memory],
    ) -> None:
        """Arrays that overlap on the host share a buffer, and so overlap on the device."""
        homes = {}
        for begin, end in _merged_ranges(memories.values()):
            buffer = Buffer(function.device, end - begin)
            write_buffer(buffer, 0, begin, end - begin)
            homes.update(
                {m: (buffer, begin) for m in memories.values() if begin <= m.begin and m.end <= end}
            )
        for index, memory in memories.items():
            buffer, begin = homes[memory]
            fields[2 * index : 2 * index + 2] = address_of(buffer), memory.address - begin
        kernel.run_apart(function, grid, self.pack(*fields))
        for memory, (buffer, begin) in homes.items():
            if memory.writable:
                read_buffer(buffer, memory.begin - begin, memory.begin, memory.end - memory.begin)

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
