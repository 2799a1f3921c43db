"""What Triton asks of a driver, for launching and for benchmarks."""

import time
from typing import Any

from triton import testing
from triton.backends.driver import DriverBase

from qmill.triton.compiler import BACKEND, TARGET
from qmill.triton.launcher import Kernel, Launcher, open_device

_UNLIMITED = 2**31 - 1
_C_TYPES = {"fp16": "double", "bf16": "double", "fp32": "double", "fp64": "double"}


class _Loader:
    def load_binary(self, name: str, parcel: bytes, shared: int, device: object) -> tuple[Any, ...]:
        """A module, a function, and the registers, spills and threads that a GPU would have."""
        kernel = Kernel(name, parcel)
        return kernel, kernel, 1, 0, _UNLIMITED

    def unload_module(self, module: Kernel) -> None:
        """A kernel is released with its last reference."""

    def get_device_properties(self, device: object) -> dict[str, int]:
        """A worker counts as a multiprocessor, whose "shared memory" holds one instance."""
        threads = open_device().threads
        limits = {"max_shared_mem": 1, "max_num_regs": _UNLIMITED}
        return {**limits, "multiprocessor_count": threads, "warpSize": 1}


class _Clock:
    """Stands in for torch.cuda in do_bench. Launches have finished when they return."""

    class Event:
        def __init__(self, enable_timing: bool = True) -> None:
            self.seconds = 0.0

        def record(self) -> None:
            self.seconds = time.perf_counter()

        def elapsed_time(self, end: "_Clock.Event") -> float:
            return (end.seconds - self.seconds) * 1e3

    @staticmethod
    def synchronize() -> None:
        pass


class Driver(DriverBase):
    launcher_cls = Launcher
    utils = _Loader()

    @classmethod
    def is_active(cls) -> bool:
        """Always false, so that Triton never picks this driver by default."""
        return False

    def map_python_to_cpp_type(self, ty: str) -> str:
        return "void*" if ty[0] == "*" else _C_TYPES.get(ty, "int64_t")

    def get_current_target(self) -> Any:
        return TARGET

    def get_current_device(self) -> str:
        """Triton caches compiled kernels under this key, which for a GPU is its number."""
        return BACKEND

    def get_current_stream(self, device: object) -> int:
        return 0

    def get_active_torch_device(self) -> Any:
        import torch

        return torch.device("cpu")

    def get_benchmarker(self) -> Any:
        return testing.do_bench

    def get_device_interface(self) -> type[_Clock]:
        return _Clock

    def get_empty_cache_for_benchmark(self) -> None:
        return None

    def clear_cache(self, cache: None) -> None:
        """Caches stay warm: one thread could not clear those of the other workers."""
