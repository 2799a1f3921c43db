"""libqmill and libqmill-model through ctypes, which frees the GIL for the length of every call."""

import ctypes
import enum
import os
import re
import sys
import weakref
from ctypes import c_char_p, c_int
from pathlib import Path
from typing import Any

_SUFFIX = ".dylib" if sys.platform == "darwin" else ".so"
_CORE = Path(os.environ.get("QMILL_LIBRARY") or Path(__file__).with_name(f"libqmill{_SUFFIX}"))
FOLDER = _CORE.parent
"""Holds both libraries, the command and the plugin."""

_CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


class Status(enum.IntEnum):
    """The kinds of failure, as in qmill/status.h."""

    ARGUMENT = 1
    MEMORY = 2
    IO = 3
    DATA = 4
    UNSUPPORTED = 5
    LIMIT = 6
    CANCELLED = 7
    DEVICE = 8


class Error(RuntimeError):
    """A call of the library failed. The message is the library's own."""

    def __init__(self, message: str, status: Status = Status.ARGUMENT) -> None:
        super().__init__(message)
        self.status = status


def _open(path: Path) -> ctypes.CDLL:
    try:
        return ctypes.CDLL(str(path))
    except OSError as error:
        advice = "install the package with pip, or set QMILL_LIBRARY to a built libqmill"
        raise ImportError(f"{error}: {advice}") from error


# A lookup in the second also searches the first, on which it depends.
_core = _open(_CORE)
_library = _open(FOLDER / f"libqmill-model{_SUFFIX}")


def declare(name: str, result: Any, *parameters: Any) -> Any:
    """A function of the libraries, with its C types."""
    function = _library[name]
    function.restype = result
    function.argtypes = parameters
    return function


def decode(text: bytes) -> str:
    return text.decode(errors="backslashreplace")


def printable(message: bytes) -> str:
    """Escapes control characters, since a message may quote a file and reach a terminal."""
    return _CONTROLS.sub(lambda found: f"\\x{ord(found[0]):02x}", decode(message))


def c_string(text: str | os.PathLike[str]) -> bytes:
    encoded = os.fsencode(text)
    if b"\0" in encoded:
        raise ValueError(f"{text!r} has a null character")
    return encoded


def unsigned(name: str, value: int, bits: int = 32) -> int:
    """Checks a number's range, since ctypes would silently wrap one that does not fit."""
    if not 0 <= value < 2**bits:
        raise ValueError(f"{name} must be from 0 to 2**{bits} - 1, not {value}")
    return value


_last_error = declare("qm_last_error", c_char_p)
_version = declare("qm_version", c_char_p)


def check(status: int, *_: object) -> None:
    """As an `errcheck` of ctypes, it is also given the function and its arguments."""
    if status != 0:
        raise Error(printable(_last_error()), Status(status))


def declare_checked(name: str, *parameters: Any) -> Any:
    """A function that returns a qm_status, and here raises Error instead."""
    function = declare(name, c_int, *parameters)
    function.errcheck = check
    return function


def version() -> str:
    return decode(_version())


def _let_go(release: Any, pointer: ctypes.c_void_p, needs: tuple[object, ...]) -> None:
    """As an argument of the finalizer, `needs` stays alive until this has run."""
    release(pointer)


class Handle:
    """Owns an object of the library, and stands for its pointer in a call.

    What it `needs` is released after it, even when the collector finds them in a cycle.
    """

    def __init__(self, release: Any, *needs: object) -> None:
        self._as_parameter_ = ctypes.c_void_p()
        # Nothing is released at exit, when a daemon thread may still be in a call.
        weakref.finalize(self, _let_go, release, self._as_parameter_, needs).atexit = False

    def __reduce__(self) -> str:
        raise TypeError(f"a {type(self).__name__} cannot be copied or pickled")


def result_in(handle: Handle) -> Any:
    """The argument through which a call creates the handle's object."""
    return ctypes.byref(handle._as_parameter_)


def address_of(handle: Handle) -> int:
    return handle._as_parameter_.value or 0
