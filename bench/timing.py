"""What the Python benchmarks share. Importing it makes the checkout's package importable."""

import ctypes
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
sys.path[:0] = [str(ROOT / folder) for folder in ("examples", "integrations/python", "tests")]
if (ROOT / "build/libqmill.so").exists():
    os.environ.setdefault("QMILL_LIBRARY", str(ROOT / "build/libqmill.so"))

ROUND_SECONDS = 0.04
REST_SECONDS = 0.02  # for the other side's workers to stop spinning


def median_seconds(calls: list[Callable[[], Any]], rounds: int) -> list[float]:
    medians: list[list[float]] = [[] for _ in calls]
    for _ in range(rounds):
        for call, results in zip(calls, medians, strict=True):
            time.sleep(REST_SECONDS)
            call()
            times: list[float] = []
            while sum(times) < ROUND_SECONDS:
                start = time.perf_counter()
                call()
                times.append(time.perf_counter() - start)
            results.append(statistics.median(times))
    return [statistics.median(results) for results in medians]


def keep_freed_memory() -> None:
    """Otherwise glibc returns results to the system at whim, and page faults swamp either side."""
    trim_threshold, mmap_threshold = -1, -3
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(trim_threshold, 1 << 30)
        mallopt(mmap_threshold, 32 << 20)
