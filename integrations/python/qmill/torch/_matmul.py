"""The op qmill::matmul: matrices or stacks of them, with any strides, through Triton kernels."""

import functools
from collections.abc import Callable
from typing import Any

import torch
import triton
from torch import Tensor

from qmill.torch._library import define
from qmill.torch._matmul_kernels import qmill_matmul, qmill_matvec, qmill_vecmat

_Three = tuple[int, int, int]
_FEW = 4  # vectors: up to here, reading the matrix for each costs less than tiling it


def _side(size: int, least: int, most: int) -> int:
    return max(least, min(most, 1 << (size - 1).bit_length()))


def _divisor(size: int, least: int, most: int) -> int:
    """A power of two that leaves no partial tile, if there is one."""
    return max(least, min(most, size & -size))


def _kernel_and_tile(rows: int, columns: int, depth: int) -> tuple[Any, _Three]:
    if rows <= _FEW:
        return qmill_vecmat, (1, _side(columns // 4, 16, 1024), 8)
    if columns <= _FEW:
        return qmill_matvec, (_side(rows // 8, 4, 64), 1, _side(depth, 16, 1024))
    # With few tiles, one that is partly empty leaves a worker idle.
    tallest = _divisor(rows, 64, 256) if rows <= 1024 else 256
    widest = _divisor(columns // 2, 64, 128) if columns <= 2048 else 128
    deepest = _divisor(depth, 64, 128) if depth <= 1024 else 128
    tile = _side(rows, 8, tallest), _side(columns, 16, widest), _side(depth, 16, deepest)
    return qmill_matmul, tile


def _swapped(three: _Three) -> _Three:
    return three[0], three[2], three[1]


def _empty_product(a: Tensor, b: Tensor) -> Tensor:
    return a.new_empty((*a.shape[:-1], b.shape[-1]))


@functools.lru_cache(maxsize=1024)
def _plan(
    dtype: torch.dtype, shape: _Three, depth: int, *strides: _Three
) -> Callable[[Tensor, Tensor, Tensor], None]:
    """Bypasses Triton's own dispatch, which would cost as much as a small product."""
    (matrices, rows, columns), (a_strides, b_strides, out_strides) = shape, strides
    if b_strides[2] != 1 and rows <= _FEW and rows < columns:
        # The matrix is contiguous along the depth, as qmill_matvec wants: out' = b' a'.
        swapped = map(_swapped, (b_strides, a_strides, out_strides))
        launch = _plan(dtype, _swapped(shape), depth, *swapped)
        return lambda a, b, out: launch(b, a, out)
    kernel, tile = _kernel_and_tile(rows, columns, depth)
    grid = (triton.cdiv(rows, tile[0]), triton.cdiv(columns, tile[1]), matrices)
    numbers = ((rows, columns, depth), *strides, *tile)
    run = kernel.warmup(dtype, dtype, dtype, *numbers, grid=grid)[grid]
    return lambda a, b, out: run(a, b, out, *numbers)


def _multiply(a: Tensor, b: Tensor) -> Tensor:
    out = _empty_product(a, b)
    strides = ((0, *x.stride())[-3:] for x in (a, b, out))
    _plan(a.dtype, (1, *out.shape)[-3:], a.shape[-1], *strides)(a, b, out)
    return out


matmul = define(
    "matmul(Tensor a, Tensor b) -> Tensor", _multiply, _empty_product, torch.Tag.flexible_layout
)
