"""Triton kernels for out = a b, on stacks of matrices.

A product takes the sizes (rows, columns, depth), and strides as (matrix, row, column). One with a
vector waits for memory, which answers faster to several runs of addresses than to one.
"""

import triton
import triton.language as tl

from qmill.torch._tiles import load_tile, store_tile


@triton.jit
def _zeros(shape: tl.constexpr, out: tl.tensor) -> tl.tensor:
    return tl.zeros(shape, tl.float64 if out.dtype.element_ty == tl.float64 else tl.float32)


@triton.jit
def _instance(axis: tl.constexpr) -> tl.tensor:
    return tl.program_id(axis).to(tl.int64)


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
    row = _instance(0) * ROWS + tl.arange(0, ROWS)
    column = _instance(1) * COLUMNS + tl.arange(0, COLUMNS)
    a += _instance(2) * a_strides[0]
    b += _instance(2) * b_strides[0]
    sums = _zeros((ROWS, COLUMNS), out)
    for first in range(0, depth, DEPTH):
        k = first + tl.arange(0, DEPTH)
        left = load_tile(a, a_strides[1:], row, k, (rows, depth), sums.dtype)
        right = load_tile(b, b_strides[1:], k, column, (depth, columns), sums.dtype)
        sums = tl.dot(left, right, sums, out_dtype=sums.dtype)
    out += _instance(2) * out_strides[0]
    store_tile(out, out_strides[1:], row, column, (rows, columns), sums)


@triton.jit
def qmill_vecmat(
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
    """One row of a: adds up the rows of b, DEPTH of them in one loop."""
    columns, depth = sizes[1], sizes[2]
    column = _instance(1) * COLUMNS + tl.arange(0, COLUMNS)
    a += _instance(2) * a_strides[0] + _instance(0) * a_strides[1]
    b += _instance(2) * b_strides[0] + column * b_strides[2]
    sums = _zeros((COLUMNS,), out)
    part = tl.cdiv(depth, DEPTH)
    for step in range(part):
        for piece in tl.static_range(DEPTH):
            k = tl.cast(piece * part + step, tl.int64)
            factor = tl.load(a + k * a_strides[2], k < depth, 0).to(sums.dtype)
            sums += factor * tl.load(b + k * b_strides[1], (k < depth) & (column < columns), 0)
    out += _instance(2) * out_strides[0] + _instance(0) * out_strides[1] + column * out_strides[2]
    tl.store(out, sums, column < columns)


@triton.jit
def _add_fours(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    d: tl.tensor,
    e: tl.tensor,
    f: tl.tensor,
    g: tl.tensor,
    h: tl.tensor,
) -> tl.tuple:
    return a + e, b + f, c + g, d + h


@triton.jit
def qmill_matvec(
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
    """One column of b: takes its products with four distant rows of a in one loop."""
    rows, depth = sizes[0], sizes[2]
    a += _instance(2) * a_strides[0]
    b += _instance(2) * b_strides[0] + _instance(1) * b_strides[2]
    out += _instance(2) * out_strides[0] + _instance(1) * out_strides[2]
    for step in range(ROWS // 4):
        four = [_instance(0) * ROWS + i * (ROWS // 4) + step for i in (0, 1, 2, 3)]
        sums = (_zeros((), out),) * 4
        for first in range(0, depth, DEPTH):
            k = first + tl.arange(0, DEPTH).to(tl.int64)
            vector = tl.load(b + k * b_strides[1], k < depth, 0).to(sums[0].dtype)
            at = a + k * a_strides[2]
            terms = [
                vector * tl.load(at + r * a_strides[1], (k < depth) & (r < rows), 0) for r in four
            ]
            sums = _add_fours(*sums, *tl.reduce(terms, 0, _add_fours))
        for i in tl.static_range(4):
            tl.store(out + four[i] * out_strides[1], sums[i], four[i] < rows)
