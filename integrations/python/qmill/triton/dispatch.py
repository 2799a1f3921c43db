"""Triton's two ways into a launch, wrapped. It looks at arguments before any back end can, and
refuses NumPy's. It also takes several times as long as a small kernel to find one that it has
compiled, so a launch that is like an earlier one takes a shorter way."""

import functools
from collections.abc import Callable
from typing import Any

from triton import knobs
from triton.runtime.autotuner import Autotuner
from triton.runtime.driver import driver
from triton.runtime.jit import JITFunction

from qmill.triton import hexagon_mlir
from qmill.triton.arrays import adapt, plain_types
from qmill.triton.compiler import BACKEND
from qmill.triton.driver import Driver

_runtime = knobs.runtime


def _is_watched(function: Any) -> bool:
    hooks = _runtime.launch_enter_hook, _runtime.launch_exit_hook
    return bool(
        function.pre_run_hooks
        or _runtime.add_stages_inspection_hook
        or getattr(hooks[0], "calls", hooks[0])
        or getattr(hooks[1], "calls", hooks[1])
    )


def _has_new_globals(function: Any) -> bool:
    return any(
        name not in scope or scope[name] != value
        for (name, _), (value, scope) in function.used_global_vals.items()
    )


def _wrap_function(run: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(run)
    def dispatch(function: Any, *values: Any, grid: Any, warmup: bool, **named: Any) -> Any:
        if type(driver.active) is not Driver:
            return run(function, *values, grid=grid, warmup=warmup, **named)
        if not plain_types.issuperset(map(type, values)):
            values = tuple(map(adapt, values))
        if named and not plain_types.issuperset(map(type, named.values())):
            named = {name: adapt(value) for name, value in named.items()}
        if named and not hexagon_mlir.OPTIONS.isdisjoint(named):
            named = hexagon_mlir.translate(named, function.arg_names)
        if warmup or _is_watched(function) or "extern_libs" in named:
            return run(function, *values, grid=grid, warmup=warmup, **named)

        # The earlier launches are kept among Triton's own keys, and so are forgotten with them.
        compiled, launches, _, _, bind = function.device_caches[BACKEND]
        bound, kinds, options = bind(*values, **named)
        key = (_runtime.debug, function.debug, *kinds, *options.items())
        kernel = launches.get(key) if compiled else None
        if kernel is None or (function.used_global_vals and _has_new_globals(function)):
            kernel = run(function, *values, grid=grid, warmup=False, **named)
            launches[key] = kernel if hasattr(kernel, "_run") else None
            return kernel
        sizes = grid(bound) if callable(grid) else grid
        kernel._run.launch(kernel.function, (*sizes, 1, 1)[:3], tuple(bound.values()))
        return kernel

    return dispatch


def _wrap_autotuner(run: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(run)
    def adapted(*values: Any, **named: Any) -> Any:
        if type(driver.active) is not Driver:
            return run(*values, **named)
        return run(*map(adapt, values), **{name: adapt(named[name]) for name in named})

    return adapted


def install() -> None:
    """The wrappers act only while qmill is the driver."""
    JITFunction.run = _wrap_function(JITFunction.run)
    Autotuner.run = _wrap_autotuner(Autotuner.run)
