"""The launch options of Qualcomm's Hexagon-MLIR, so that its kernels run as they are written."""

import functools
import warnings
from collections.abc import Container
from typing import Any

# The passes that do what each of these does, and are turned off with it.
_PASSES = {
    "enableVectorization": "vectorize",
    "enableHexagonmemCopyToDMA": "dma",
    "enableDoubleBuffering": "dma",
    "enableVTCMTiling": "tile",
    "enableMultiThreading": "thread",
    "fusion": "fuse",
}
_IGNORED = {
    "LWPloopDepth",
    "convTileSizes",
    "deviceCleanup",
    "disableLWPLoop",
    "enableBufferization",
    "enableCollapseAddressSpace",
    "enableConvTiling",
    "enableConvertToHexagonmem",
    "enableHVXInlining",
    "enableHexKL",
    "enableLWP",
    "enableSCFLoopUnroll",
    "enableSCFThreading",
    "enableSeedLayoutConversions",
    "enableSplitReduceGeneric",
    "enableSplitReduction",
    "enableThreadedDispatch",
    "fusionAllowRecompute",
    "fusionDoMultiUse",
    "hexKLMode",
    "iterations",
    "lowerConstantsInSeparateSharedObjects",
    "scratch",
    "tileSizes",
}
OPTIONS = frozenset(_PASSES.keys() | _IGNORED)


@functools.cache
def _warn_once() -> None:
    taken = ", ".join(_PASSES)
    warnings.warn(f"of Hexagon-MLIR's launch options, qmill heeds only {taken}", stacklevel=6)


def translate(named: dict[str, Any], parameters: Container[str]) -> dict[str, Any]:
    """A launch's keywords, with ours in the place of theirs."""
    theirs = [name for name in named if name in OPTIONS and name not in parameters]
    if _IGNORED.intersection(theirs):
        _warn_once()
    skipped = [_PASSES[name] for name in theirs if name in _PASSES and not named[name]]
    kept = {name: value for name, value in named.items() if name not in theirs}
    return kept | {"qmill_skip": ",".join([named.get("qmill_skip", ""), *skipped]).strip(",")}
