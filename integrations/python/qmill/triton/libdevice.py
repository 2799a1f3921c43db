"""Stands in for triton.language.extra.libdevice. A function that is not in functions.py becomes a
call by its name, and libqmill either has it or refuses it, with the line that called it."""

import functools
from collections.abc import Callable
from typing import Any

import triton.language as tl
from triton.language import core
from triton.language.extra import libdevice as declarations

from qmill.triton import functions

_TESTS = {"isnan", "isinf", "finitef", "isfinited", "signbit"}


def _call(name: str, arguments: tuple[Any, ...], semantic: Any) -> Any:
    tensors = [semantic.to_tensor(argument) for argument in arguments]
    real = tl.float64 if any(tensor.dtype == tl.float64 for tensor in tensors) else tl.float32
    tensors = [tensor.to(real, _semantic=semantic) for tensor in tensors]
    symbols = {(real,) * len(tensors): (name, tl.int32 if name in _TESTS else real)}
    result = core.extern_elementwise("", "", tensors, symbols, is_pure=True, _semantic=semantic)
    return result.to(tl.int1, _semantic=semantic) if name in _TESTS else result


@functools.cache
def __getattr__(name: str) -> Callable[..., Any]:
    if name in functions.BY_NAME:
        written: Callable[..., Any] = functions.BY_NAME[name]
        return written
    if name.startswith("_") or not hasattr(declarations, name):
        raise AttributeError(f"libdevice has no function {name!r}")

    def function(*arguments: Any, _semantic: Any = None) -> Any:
        if name == "abs":  # the one that is also for integers
            return tl.abs(*arguments, _semantic=_semantic)
        return _call(name, arguments, _semantic)

    function.__name__ = name
    builtin: Callable[..., Any] = core.extern(function)
    return builtin
