"""Triton functions that move a tile of a matrix along whichever axis is contiguous in memory.

`row` and `column` are vectors of indices, and `strides` and `sizes` are pairs. Triton makes a
constant of a stride of 1, so the choice costs nothing when the kernel runs.
"""

from typing import Any

import triton
import triton.language as tl


@triton.constexpr_function
def _is_column_major(strides: Any) -> bool:
    is_unit = [not isinstance(stride, tl.tensor) for stride in strides]
    return is_unit == [True, False]


@triton.jit
def _place(
    matrix: tl.tensor, strides: tl.tuple, row: tl.tensor, column: tl.tensor, sizes: tl.tuple
) -> tl.tuple:
    """The pointers and the mask."""
    row, column = row.to(tl.int64)[:, None], column.to(tl.int64)[None, :]
    return matrix + row * strides[0] + column * strides[1], (row < sizes[0]) & (column < sizes[1])


@triton.jit
def load_tile(
    matrix: tl.tensor,
    strides: tl.tuple,
    row: tl.tensor,
    column: tl.tensor,
    sizes: tl.tuple,
    KIND: tl.constexpr,
) -> tl.tensor:
    if _is_column_major(strides):
        place = _place(matrix, (strides[1], 1), column, row, (sizes[1], sizes[0]))
        return tl.load(*place, 0).to(KIND).trans()
    else:  # noqa: RET505
        return tl.load(*_place(matrix, strides, row, column, sizes), 0).to(KIND)


@triton.jit
def store_tile(
    matrix: tl.tensor,
    strides: tl.tuple,
    row: tl.tensor,
    column: tl.tensor,
    sizes: tl.tuple,
    tile: tl.tensor,
) -> None:
    if _is_column_major(strides):
        place, inside = _place(matrix, (strides[1], 1), column, row, (sizes[1], sizes[0]))
        tl.store(place, tile.trans(), inside)
    else:
        place, inside = _place(matrix, strides, row, column, sizes)
        tl.store(place, tile, inside)
