"""Triton kernels for the usual layers of a model, each with a function that launches it on NumPy
arrays or torch tensors. `options` go to the launch. The tests and the benchmark use them."""

import math
from typing import Any

import triton
import triton.language as tl
from triton.language.extra import libdevice


def count(array: Any) -> int:
    return math.prod(array.shape)


@triton.jit
def add_kernel(x, y, out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = at < n
    tl.store(out + at, tl.load(x + at, mask=inside) + tl.load(y + at, mask=inside), mask=inside)


def add(x: Any, y: Any, out: Any, block: int = 4096, **options: Any) -> Any:
    n = count(x)
    return add_kernel[(triton.cdiv(n, block),)](x, y, out, n, block, **options)


@triton.jit
def sum_kernel(x, total, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_add(total, tl.sum(tl.load(x + at, mask=at < n, other=0)))


def sum_into(x: Any, total: Any, block: int = 16384, **options: Any) -> Any:
    n = count(x)
    return sum_kernel[(triton.cdiv(n, block),)](x, total, n, block, **options)


@triton.jit
def activation_kernel(x, out, n, KIND: tl.constexpr, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    v = tl.load(x + at, mask=at < n).to(tl.float32)
    if KIND == "gelu":
        v = 0.5 * v * (1 + libdevice.erf(v * 0.7071067811865476))
    else:
        v = v / (1 + tl.exp(-v))
    tl.store(out + at, v, mask=at < n)


def gelu(x: Any, out: Any, block: int = 4096, **options: Any) -> Any:
    n = count(x)
    return activation_kernel[(triton.cdiv(n, block),)](x, out, n, "gelu", block, **options)


def silu(x: Any, out: Any, block: int = 4096, **options: Any) -> Any:
    n = count(x)
    return activation_kernel[(triton.cdiv(n, block),)](x, out, n, "silu", block, **options)


@triton.jit
def softmax_kernel(x, out, columns, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    at = tl.program_id(0) * columns + column
    row = tl.load(x + at, mask=column < columns, other=-float("inf"))
    weights = tl.exp(row - tl.max(row))
    tl.store(out + at, weights * (1 / tl.sum(weights)), mask=column < columns)


def softmax(x: Any, out: Any, **options: Any) -> Any:
    rows, columns = x.shape
    return softmax_kernel[(rows,)](x, out, columns, triton.next_power_of_2(columns), **options)


@triton.jit
def online_softmax_kernel(x, out, columns, BLOCK: tl.constexpr):
    x += tl.program_id(0) * columns
    out += tl.program_id(0) * columns
    peak = -float("inf")
    total = 0.0
    for first in range(0, columns, BLOCK):
        at = first + tl.arange(0, BLOCK)
        part = tl.load(x + at, mask=at < columns, other=-float("inf"))
        new_peak = tl.maximum(peak, tl.max(part))
        total = total * tl.exp(peak - new_peak) + tl.sum(tl.exp(part - new_peak))
        peak = new_peak
    for first in range(0, columns, BLOCK):
        at = first + tl.arange(0, BLOCK)
        part = tl.load(x + at, mask=at < columns)
        tl.store(out + at, tl.exp(part - peak) * (1 / total), mask=at < columns)


def online_softmax(x: Any, out: Any, block: int = 1024, **options: Any) -> Any:
    rows, columns = x.shape
    return online_softmax_kernel[(rows,)](x, out, columns, block, **options)


@triton.jit
def norm_kernel(x, gain, bias, out, columns, epsilon, BLOCK: tl.constexpr):
    """Layer norm, or with no bias, RMS norm."""
    column = tl.arange(0, BLOCK)
    inside = column < columns
    at = tl.program_id(0) * columns + column
    row = tl.load(x + at, mask=inside, other=0).to(tl.float32)
    if bias is not None:
        row = tl.where(inside, row - tl.sum(row) / columns, 0)
    row = row * tl.rsqrt(tl.sum(row * row) / columns + epsilon)
    row *= tl.load(gain + column, mask=inside)
    if bias is not None:
        row += tl.load(bias + column, mask=inside)
    tl.store(out + at, row, mask=inside)


def layer_norm(x: Any, gain: Any, bias: Any, out: Any, **options: Any) -> Any:
    rows, columns = x.shape
    block = triton.next_power_of_2(columns)
    return norm_kernel[(rows,)](x, gain, bias, out, columns, 1e-5, block, **options)


def rms_norm(x: Any, gain: Any, out: Any, **options: Any) -> Any:
    return layer_norm(x, gain, None, out, **options)


@triton.jit
def rope_kernel(
    x, cos, sin, out, pairs, HEADS: tl.constexpr, HALF: tl.constexpr, BLOCK: tl.constexpr
):
    pair = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = pair < pairs
    at = pair // HALF * 2 * HALF + pair % HALF
    angle = pair // (HEADS * HALF) * HALF + pair % HALF
    c = tl.load(cos + angle, mask=inside)
    s = tl.load(sin + angle, mask=inside)
    first = tl.load(x + at, mask=inside)
    second = tl.load(x + at + HALF, mask=inside)
    tl.store(out + at, first * c - second * s, mask=inside)
    tl.store(out + at + HALF, first * s + second * c, mask=inside)


def rope(x: Any, cos: Any, sin: Any, out: Any, block: int = 1024, **options: Any) -> Any:
    """Turns the halves of x[token, head, :] by the angles whose cos and sin are [token, :]."""
    _, heads, size = x.shape
    pairs = count(x) // 2
    grid = (triton.cdiv(pairs, block),)
    return rope_kernel[grid](x, cos, sin, out, pairs, heads, size // 2, block, **options)


@triton.jit
def matmul_kernel(
    a, b, out, M, N, K, ROWS: tl.constexpr, COLUMNS: tl.constexpr, DEPTH: tl.constexpr
):
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    column = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    k = tl.arange(0, DEPTH)
    a += row * K + k[None, :]
    b += k[:, None] * N + column
    sums = tl.zeros((ROWS, COLUMNS), tl.int32 if out.dtype.element_ty.is_int() else tl.float32)
    for done in range(0, K, DEPTH):
        left = tl.load(a, mask=(row < M) & (k[None, :] < K - done), other=0)
        right = tl.load(b, mask=(k[:, None] < K - done) & (column < N), other=0)
        sums = tl.dot(left, right, sums, out_dtype=sums.dtype)
        a += DEPTH
        b += DEPTH * N
    tl.store(out + row * N + column, sums, mask=(row < M) & (column < N))


def matmul(
    a: Any, b: Any, out: Any, tile: tuple[int, ...] = (128, 256, 128), **options: Any
) -> Any:
    (m, k), n = a.shape, b.shape[1]
    grid = (triton.cdiv(m, tile[0]), triton.cdiv(n, tile[1]))
    return matmul_kernel[grid](a, b, out, m, n, k, *tile, **options)


@triton.jit
def attention_kernel(
    q, k, v, out, length, scale, SIZE: tl.constexpr, QUERIES: tl.constexpr, KEYS: tl.constexpr
):
    head = tl.program_id(1) * length * SIZE
    query = tl.program_id(0) * QUERIES + tl.arange(0, QUERIES)[:, None]
    channel = tl.arange(0, SIZE)[None, :]
    queries = tl.load(q + head + query * SIZE + channel, mask=query < length, other=0) * scale
    peak = tl.full((QUERIES,), -float("inf"), tl.float32)
    total = tl.zeros((QUERIES,), tl.float32)
    sums = tl.zeros((QUERIES, SIZE), tl.float32)
    for first in range(0, length, KEYS):
        key = first + tl.arange(0, KEYS)
        at = head + key[:, None] * SIZE + channel
        keys = tl.load(k + at, mask=key[:, None] < length, other=0)
        scores = tl.where(key[None, :] < length, tl.dot(queries, keys.T), -float("inf"))
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        weights = tl.exp(scores - new_peak[:, None])
        decay = tl.exp(peak - new_peak)
        total = total * decay + tl.sum(weights, 1)
        values = tl.load(v + at, mask=key[:, None] < length, other=0)
        sums = tl.dot(weights, values, sums * decay[:, None])
        peak = new_peak
    tl.store(out + head + query * SIZE + channel, sums / total[:, None], mask=query < length)


def attention(
    q: Any, k: Any, v: Any, out: Any, tile: tuple[int, ...] = (256, 128), **options: Any
) -> Any:
    """Flash attention on [head, position, channel]."""
    heads, length, size = q.shape
    grid = (triton.cdiv(length, tile[0]), heads)
    return attention_kernel[grid](q, k, v, out, length, size**-0.5, size, *tile, **options)


@triton.jit
def dequantize_multiply_kernel(codes, scales, x, out, rows, groups, ROWS: tl.constexpr):
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    byte = tl.arange(0, 32)[None, :]
    sums = tl.zeros((ROWS, 32), tl.float32)
    for group in range(groups):
        at = (row * groups + group)[:, None]
        both = tl.load(codes + at * 32 + byte, mask=row[:, None] < rows, other=0).to(tl.int32)
        scale = tl.load(scales + at, mask=row[:, None] < rows, other=0)
        low = ((both & 15) - 8) * tl.load(x + group * 64 + byte)
        high = ((both >> 4) - 8) * tl.load(x + group * 64 + 32 + byte)
        sums += (low + high) * scale
    tl.store(out + row, tl.sum(sums, 1), mask=row < rows)


def dequantize_multiply(
    codes: Any, scales: Any, x: Any, out: Any, block: int = 16, **options: Any
) -> Any:
    """out = weights @ x. A group of 64 weights is an f16 scale times 4-bit codes less 8, of which
    the first 32 are the low halves of its bytes."""
    rows, groups = scales.shape
    grid = (triton.cdiv(rows, block),)
    return dequantize_multiply_kernel[grid](codes, scales, x, out, rows, groups, block, **options)
