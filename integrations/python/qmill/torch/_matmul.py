"""The op qmill::matmul: matrices or stacks of them, with any strides, through Triton kernels."""

import torch
import triton
import triton.language as tl
from torch import Tensor

_FEW_ROWS = 4  # up to here, reading the right side again costs less than tiling it


@triton.jit
def qmill_matmul(
    a: tl.tensor,
    b: tl.tensor,
    out: tl.tensor,
    sizes: tl.tuple,
    a_strides: tl.tuple,
    b_strides: tl.tuple,
    out_strides: tl.tuple,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    rows, columns, depth = sizes
    matrix = tl.program_id(2).to(tl.int64)
    row = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    column = tl.program_id(1).to(tl.int64) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    a += matrix * a_strides[0] + row * a_strides[1]
    b += matrix * b_strides[0] + column * b_strides[2]
    kind: tl.constexpr = tl.float64 if out.dtype.element_ty == tl.float64 else tl.float32
    sums = tl.zeros((ROWS, COLUMNS), kind)
    for first in range(0, depth, DEPTH):
        k = first + tl.arange(0, DEPTH).to(tl.int64)
        left = tl.load(a + k[None, :] * a_strides[2], (row < rows) & (k[None, :] < depth), 0)
        right = tl.load(b + k[:, None] * b_strides[1], (k[:, None] < depth) & (column < columns), 0)
        if ROWS == 1:
            sums += tl.sum(left.T.to(kind) * right.to(kind), 0)[None, :]
        elif COLUMNS == 1:
            sums += tl.sum(left.to(kind) * right.T.to(kind), 1)[:, None]
        else:
            sums = tl.dot(left, right, sums, out_dtype=kind)
    out += matrix * out_strides[0] + row * out_strides[1] + column * out_strides[2]
    tl.store(out, sums, (row < rows) & (column < columns))


def _side(size: int, least: int, most: int) -> int:
    return int(max(least, min(most, triton.next_power_of_2(size))))


def _tile(rows: int, columns: int, depth: int) -> tuple[int, int, int]:
    if rows <= _FEW_ROWS:
        return 1, _side(columns, 16, 256), 16
    if columns <= _FEW_ROWS:
        return 16, 1, _side(depth, 16, 256)
    return _side(rows, 8, 128), _side(columns, 16, 128), _side(depth, 16, 128)


def _swapped(strides: tuple[int, ...]) -> tuple[int, ...]:
    return strides[0], strides[2], strides[1]


def _empty_product(a: Tensor, b: Tensor) -> Tensor:
    return a.new_empty((*a.shape[:-1], b.shape[-1]))


def _multiply(a: Tensor, b: Tensor) -> Tensor:
    out = _empty_product(a, b)
    matrices, rows, columns = (1, *out.shape)[-3:]
    depth = a.shape[-1]
    a_strides, b_strides, out_strides = ((0, *x.stride())[-3:] for x in (a, b, out))
    if b_strides[2] != 1 and rows < columns:
        # The right side's tiles must be gathered, so let that be the smaller: out' = b' a'.
        a, b, rows, columns = b, a, columns, rows
        a_strides, b_strides, out_strides = map(_swapped, (b_strides, a_strides, out_strides))
    tile = _tile(rows, columns, depth)
    grid = (-(-rows // tile[0]), -(-columns // tile[1]), matrices)
    qmill_matmul[grid](a, b, out, (rows, columns, depth), a_strides, b_strides, out_strides, *tile)
    return out


_library = torch.library.Library("qmill", "DEF")
_library.define("matmul(Tensor a, Tensor b) -> Tensor", tags=[torch.Tag.flexible_layout])
_library.impl("matmul", _multiply, "CPU")
torch.library.register_fake("qmill::matmul", _empty_product, lib=_library)
matmul = torch.ops.qmill.matmul.default
