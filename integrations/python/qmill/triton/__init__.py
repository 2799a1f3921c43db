"""Importing this module makes qmill Triton's driver: `kernel[grid](...)` then runs on NumPy arrays
and CPU torch tensors. No entry point registers it, so installing qmill changes nothing."""

import triton
from triton.backends import Backend, backends

from qmill.triton import dispatch
from qmill.triton.compiler import BACKEND, Compiler
from qmill.triton.driver import Driver
from qmill.triton.launcher import open_device
from qmill.triton.profile import KernelTime, profile_report, profile_times

__all__ = ["KernelTime", "activate", "open_device", "profile_report", "profile_times"]


def activate() -> None:
    """Makes qmill the driver again, after `triton.runtime.driver.reset_active()`."""
    backends[BACKEND] = Backend(Compiler, Driver)
    triton.runtime.driver.set_active(Driver())


dispatch.install()
activate()
