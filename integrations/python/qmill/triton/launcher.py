"""Loading a kernel on its device, and running it on the caller's arrays."""

import contextlib
import functools
import json
import os
import sys
import time
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from typing import Any

from triton import knobs
from triton.backends.driver import decompose_descriptor, expand_signature

from qmill._device import Buffer, Device, read_buffer, shared_device, write_buffer
from qmill._function import Argument, Function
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
        self.functions: dict[Device, Function] = {}

    @property
    def function(self) -> Function:
        """The kernel on the device that it is to run on now."""
        device = _imposed_device.get() or shared_device(*self.device_options)
        if device not in self.functions:
            self.functions[device] = Function(
                device,
                self.given["ttir"],
                name=self.name,
                skip_passes=self.given["qmill_skip"],
                time_loops=self.given["qmill_profile"] == "loops",
                always_compile=knobs.compilation.always_compile,
                dump=_print_stage if _is_dumped(self.name) else None,
            )
        return self.functions[device]

    def run(self, grid: tuple[int, int, int], arguments: list[Argument]) -> None:
        start = time.perf_counter()
        try:
            self.function.run(grid, arguments)
        finally:
            if self.profiled:
                profile.record(self.name, self.function, time.perf_counter() - start)
            if self.prints:
                sys.stdout.writelines(f"{line}\n" for line in self.function.take_output())


@functools.lru_cache(maxsize=1024)
def _wrapped(device: Device, begin: int, end: int) -> Buffer:
    """A wrapping buffer is only an address range, so a later array there can reuse it."""
    return Buffer(device, end - begin, address=begin)


def _run_in_place(kernel: Kernel, grid: tuple[int, int, int], values: list[Any]) -> None:
    device = kernel.function.device
    arguments = [
        (_wrapped(device, v.begin, v.end), v.address - v.begin) if type(v) is Memory else v
        for v in values
    ]
    kernel.run(grid, arguments)


def _merged_ranges(memories: list[Memory]) -> list[list[int]]:
    ranges: list[list[int]] = []
    for memory in sorted(memories, key=lambda memory: memory.begin):
        if ranges and memory.begin < ranges[-1][1]:
            ranges[-1][1] = max(ranges[-1][1], memory.end)
        else:
            ranges.append([memory.begin, memory.end])
    return ranges


def _run_on_copies(kernel: Kernel, grid: tuple[int, int, int], values: list[Any]) -> None:
    """Arrays that overlap on the host share a buffer, and so overlap on the device."""
    memories = [value for value in values if type(value) is Memory]
    homes = {}
    for begin, end in _merged_ranges(memories):
        buffer = Buffer(kernel.function.device, end - begin)
        write_buffer(buffer, 0, begin, end - begin)
        homes.update({m: (buffer, begin) for m in memories if begin <= m.begin and m.end <= end})
    arguments = [(homes[v][0], v.address - homes[v][1]) if type(v) is Memory else v for v in values]
    kernel.run(grid, arguments)
    for memory, (buffer, begin) in homes.items():
        if memory.writable:
            read_buffer(buffer, memory.begin - begin, memory.begin, memory.end - memory.begin)


def _flatten(kinds: Iterable[Any], values: Iterable[Any]) -> Iterator[Any]:
    """The values of the kernel's parameters in TTIR, where constants and tuples are gone."""
    for kind, value in zip(kinds, values, strict=True):
        if isinstance(kind, tuple):
            yield from _flatten(kind, value)
        elif kind[0] == "*":
            yield memory_of(value)
        elif kind.startswith("tensordesc"):
            yield from _flatten(expand_signature([kind], None, ""), decompose_descriptor(value))
        elif kind != "constexpr":
            yield float(value) if kind[0] in "fb" else int(value)


class Launcher:
    """Runs a kernel and waits for it, since nothing else would before the arrays are read."""

    def __init__(self, source: Any, metadata: Any) -> None:
        self.kinds = list(source.signature.values())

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
        values = list(_flatten(self.kinds, given))
        for index, value in enumerate(values):
            if type(value) is Memory and not value.writable and kernel.function.writes(index):
                raise ValueError(f"{kernel.name} stores to an array that is read-only")
        run = _run_in_place if kernel.function.device.uses_host_memory else _run_on_copies
        if enter_hook is not None:
            enter_hook(launch_metadata)
        run(kernel, (x, y, z), values)
        if exit_hook is not None:
            exit_hook(launch_metadata)
