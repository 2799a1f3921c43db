"""Launches on the host's memory that run one after another, in a single call of the library."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from qmill import _abi
from qmill._function import HOST_ARGUMENT_BYTES, Function, launch_counts, run_all_on_host


class Launch(NamedTuple):
    function: Function
    grid: tuple[int, ...]
    arguments: bytes  # an array of qm_host_argument


class Pointer(NamedTuple):
    """A parameter of a launch, and where it points. All but the offset are indices."""

    launch: int
    parameter: int
    memory: int
    offset: int


class LaunchList:
    """Its pointers lead into memories whose sizes are fixed, and whose addresses are not."""

    def __init__(self, launches: list[Launch], pointers: list[Pointer], sizes: list[int]) -> None:
        self._functions = [launch.function for launch in launches]  # to keep them loaded
        self._names = Counter(function.name for function in self._functions)
        counts = [len(launch.arguments) // HOST_ARGUMENT_BYTES for launch in launches]
        self._launches = b"".join(
            launch.function.describe_launch(launch.grid, launch.arguments) for launch in launches
        )
        arguments = bytearray().join(launch.arguments for launch in launches)
        self._arguments = np.frombuffer(arguments, np.dtype(_abi.qm_host_argument))
        # Each of these arrays has an item for each pointer.
        launch_of, parameter_of, self._memory_of, offset_of = np.array(pointers, np.int64).T
        first_argument_of = np.cumsum([0, *counts])[launch_of]
        self._argument_of = first_argument_of + parameter_of
        self._arguments["bytes"][self._argument_of] = np.array(sizes)[self._memory_of]
        self._arguments["offset"][self._argument_of] = offset_of

    def run(self, addresses: list[int]) -> None:
        """Takes an address for each memory. Several threads may run the list at once."""
        arguments = self._arguments.copy()
        arguments["memory"][self._argument_of] = np.array(addresses, np.uint64)[self._memory_of]
        run_all_on_host(self._launches, len(self._functions), arguments.tobytes())
        launch_counts.update(self._names)
