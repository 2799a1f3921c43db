"""libqmill through ctypes, which frees the GIL for the length of every call."""

import ctypes
import os
import sys
from ctypes import c_char_p, c_int
from pathlib import Path
from typing import Any


class Error(RuntimeError):
    """A call of the library failed. `status` is its qm_status."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


def _open() -> ctypes.CDLL:
    name = "libqmill.dylib" if sys.platform == "darwin" else "libqmill.so"
    path = os.environ.get("QMILL_LIBRARY") or str(Path(__file__).with_name(name))
    try:
        return ctypes.CDLL(path)
    except OSError as error:
        advice = "install the package with pip, or set QMILL_LIBRARY to a built libqmill"
        raise ImportError(f"{error}: {advice}") from error


_library = _open()


def declare(name: str, result: Any, *parameters: Any) -> Any:
    """A function of the library, with its C types."""
    function = _library[name]
    function.restype = result
    function.argtypes = parameters
    return function


def decode(text: bytes) -> str:
    return text.decode(errors="backslashreplace")


_last_error = declare("qm_last_error", c_char_p)
_version = declare("qm_version", c_char_p)


def _check(status: int, *_: object) -> None:
    if status != 0:
        raise Error(decode(_last_error()), status)


def declare_checked(name: str, *parameters: Any) -> Any:
    """A function that returns a qm_status, and here raises Error instead."""
    function = declare(name, c_int, *parameters)
    function.errcheck = _check
    return function


def version() -> str:
    return decode(_version())


class Handle:
    """Owns an object of the library, which may be released in any order."""

    def __init__(self, release: Any) -> None:
        self.pointer = ctypes.c_void_p()
        self._release = release

    def __del__(self) -> None:
        self._release(self.pointer)

    def __reduce__(self) -> str:
        raise TypeError(f"a {type(self).__name__} cannot be copied or pickled")
