"""qmill from Python. `import qmill.triton` runs Triton kernels on it."""

from qmill._library import Error, version
from qmill.device import Buffer, Device
from qmill.function import Function, LoopTime

__all__ = ["Buffer", "Device", "Error", "Function", "LoopTime", "version"]
