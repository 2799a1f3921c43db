"""A launch's arrays, on a device that has memory of its own."""

import contextlib
from collections.abc import Iterable, Iterator

import numpy as np

from qmill import _abi
from qmill._device import Buffer, Device, read_buffer, write_buffer
from qmill._library import address_of


def _merged(ranges: Iterable[tuple[int, int]]) -> list[list[int]]:
    merged: list[list[int]] = []
    for begin, end in sorted(ranges):
        if merged and begin < merged[-1][1]:
            merged[-1][1] = max(merged[-1][1], end)
        else:
            merged.append([begin, end])
    return merged


@contextlib.contextmanager
def copied_to(device: Device, on_host: bytes, writable: dict[int, bool]) -> Iterator[bytes]:
    """Turns an array of qm_host_argument into one of qm_argument, and afterwards copies back.

    `writable` has a key for each pointer. All of those are copied back, since the compiler cannot
    trace every store. Arrays that overlap on the host do so on the device.
    """
    given = np.frombuffer(on_host, np.dtype(_abi.qm_host_argument)).tolist()
    arguments = [(0, value) for _, _, value in given]
    ranges = {index: (given[index][0], given[index][0] + given[index][1]) for index in writable}
    homes = {}
    for first, last in _merged(ranges.values()):
        buffer = Buffer(device, last - first)
        write_buffer(buffer, 0, first, last - first)
        for index, (begin, end) in ranges.items():
            if first <= begin and end <= last:
                homes[index] = buffer, begin - first
                arguments[index] = address_of(buffer), begin - first + given[index][2]
    yield np.array(arguments, np.uint64).tobytes()
    for index, (begin, end) in ranges.items():
        if writable[index]:
            read_buffer(*homes[index], begin, end - begin)
