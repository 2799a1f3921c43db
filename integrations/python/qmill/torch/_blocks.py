"""Block sizes for Inductor's kernels. Its own are for GPUs, and it would time several of each."""

from pathlib import Path
from typing import Any

import triton
from torch._inductor.choices import InductorChoices
from torch._inductor.codegen.triton import FixedTritonConfig, TritonKernel
from torch._inductor.custom_graph_pass import get_hash_for_files
from torch._inductor.runtime.hints import ReductionHint
from torch._inductor.virtualized import V

_INSTANCE = 8192  # elements: enough to repay claiming them, and few enough to stay in L1
_SQUARE = 64  # a side of a tile that is read along one dimension and written along another
_STRIP = 1024  # of a row that is too long to reduce in one piece


def _block(size: Any, most: int) -> int:
    """A size that changes from call to call counts as large."""
    known = V.graph.sizevars.simplify(size)
    return min(most, triton.next_power_of_2(max(1, int(known)))) if known.is_number else most


def _is_reduced_whole(features: Any) -> bool:
    """A row that is held whole is read once, and needs no running variance."""
    is_short = V.graph.sizevars.statically_known_leq(features.reduction_numel, _INSTANCE)
    return bool(is_short and features.get_reduction_hint() != ReductionHint.OUTER)


def _reduction_blocks(features: Any, sizes: dict[str, Any], whole: bool) -> dict[str, int]:
    if whole:
        return {"XBLOCK": _block(sizes["x"], _INSTANCE // _block(sizes["r0_"], _INSTANCE))}
    if features.get_reduction_hint() == ReductionHint.OUTER:
        return {"XBLOCK": _block(sizes["x"], _STRIP // 4), "R0_BLOCK": 1}
    return {"XBLOCK": 1, "R0_BLOCK": _block(sizes["r0_"], _STRIP)}


class Blocks(InductorChoices):
    def uuid(self) -> str:
        """Part of the key of Inductor's cache, which also holds what the decompositions made."""
        sources = sorted(map(str, Path(__file__).parent.glob("*.py")))
        return f"qmill {get_hash_for_files(tuple(sources)).hex()}"

    def triton_kernel_kwargs(
        self, kind: type, features: Any, groups: list[Any], options: dict[str, Any]
    ) -> dict[str, Any]:
        sizes = groups[0]
        axes = {"x", "r0_"} if features.is_reduction() else {"y", "x", "r0_"}
        if kind is not TritonKernel or not set(sizes) <= axes:
            return options
        if features.is_reduction():
            whole = options.get("override_persistent_reduction")
            whole = _is_reduced_whole(features) if whole is None else whole
            options = {**options, "override_persistent_reduction": whole}
            blocks = _reduction_blocks(features, sizes, whole)
        elif "y" in sizes:
            blocks = {"YBLOCK": _block(sizes["y"], _SQUARE), "XBLOCK": _block(sizes["x"], _SQUARE)}
        else:
            blocks = {"XBLOCK": _block(sizes["x"], _INSTANCE)}
        return {**options, "fixed_config": FixedTritonConfig(blocks)}
