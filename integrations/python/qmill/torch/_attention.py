"""The op qmill::attention: a tile of queries at a time, so that memory is linear in the length."""

import functools
from collections.abc import Callable
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from qmill.torch._library import define
from qmill.torch._tiles import load_tile, store_tile

_QUERIES = 64
_KEYS = 64


@triton.jit
def _head(base: tl.tensor, strides: tl.tuple, sharers: tl.constexpr) -> tl.tensor:
    batch, head = tl.program_id(2).to(tl.int64), tl.program_id(1).to(tl.int64)
    return base + batch * strides[0] + head // sharers * strides[1]


@triton.jit
def _swapped(strides: tl.tuple) -> tl.tuple:
    """Those of a head's matrix, transposed."""
    return strides[3], strides[2]


@triton.jit
def qmill_attention(
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    bias: tl.tensor,
    out: tl.tensor,
    log_totals: tl.tensor,
    strides: tl.tuple,
    queries: tl.tensor,
    keys: tl.tensor,
    scale: tl.float64,
    SIZE: tl.constexpr,
    SHARERS: tl.constexpr,
    IS_CAUSAL: tl.constexpr,
    QUERIES: tl.constexpr,
    KEYS: tl.constexpr,
) -> None:
    """Queries lie along the rows of every tile, so that a softmax adds whole vectors."""
    kind: tl.constexpr = log_totals.dtype.element_ty
    query = tl.program_id(0) * QUERIES + tl.arange(0, QUERIES)
    element = tl.arange(0, triton.next_power_of_2(SIZE))
    q, out = _head(q, strides[0], 1), _head(out, strides[4], 1)
    k, v = _head(k, strides[1], SHARERS), _head(v, strides[2], SHARERS)
    asked = load_tile(q, _swapped(strides[0]), element, query, (SIZE, queries), kind)
    asked *= scale.to(kind)
    peak = tl.full((1, QUERIES), -float("inf"), kind)
    total = tl.zeros((1, QUERIES), kind)
    sums = tl.zeros(asked.shape, kind)
    end = tl.minimum(keys, (tl.program_id(0) + 1) * QUERIES) if IS_CAUSAL else keys
    for first in range(0, end, KEYS):
        key = first + tl.arange(0, KEYS)
        offered = load_tile(k, strides[1][2:], key, element, (keys, SIZE), kind)
        scores = tl.dot(offered, asked, out_dtype=kind)
        if bias is not None:
            matrix = _head(bias, strides[3], 1)
            scores += load_tile(matrix, _swapped(strides[3]), key, query, (keys, queries), kind)
        is_seen = key[:, None] < (tl.minimum(query[None, :] + 1, keys) if IS_CAUSAL else keys)
        scores = tl.where(is_seen, scores, -float("inf"))
        raised = tl.maximum(peak, tl.max(scores, 0, keep_dims=True))
        base = tl.where(raised == -float("inf"), 0, raised)
        weights, decay = tl.exp(scores - base), tl.exp(peak - base)
        total = total * decay + tl.sum(weights, 0, keep_dims=True)
        values = load_tile(v, _swapped(strides[2]), element, key, (SIZE, keys), kind)
        sums = tl.dot(values, weights, sums * decay, out_dtype=kind)
        peak = raised
    sees_nothing = total == 0  # such a query gives zeros
    mixed = tl.where(sees_nothing, 0, sums / total)
    store_tile(out, _swapped(strides[4]), element, query, (SIZE, queries), mixed)
    place = _head(log_totals, strides[5], 1) + query[None, :] * strides[5][2]
    tl.store(place, tl.where(sees_nothing, 0, peak + tl.log(total)), query[None, :] < queries)


def _empty_results(q: Tensor, *_: Any) -> tuple[Tensor, Tensor]:
    """In the layouts of PyTorch's own kernel, which callers expect."""
    kind = torch.float64 if q.dtype == torch.float64 else torch.float32
    return torch.empty_like(q), q.new_empty(q.transpose(1, 2).shape[:3], dtype=kind).transpose(1, 2)


@functools.lru_cache(maxsize=1024)
def _plan(
    kinds: tuple[Any, ...], grid: tuple[int, ...], numbers: tuple[Any, ...]
) -> Callable[..., None]:
    run: Callable[..., None] = qmill_attention.warmup(*kinds, *numbers, grid=grid)[grid]
    return run


def _attend(
    q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None, is_causal: bool, scale: float
) -> tuple[Tensor, Tensor]:
    (batch, heads, queries, size), keys = q.shape, k.shape[2]
    results = _empty_results(q)
    bias = None if bias is None else bias.expand(batch, heads, queries, keys)
    tensors = (q, k, v, bias, *results)
    strides = tuple((0,) if x is None else x.stride() for x in tensors)
    numbers = (strides, queries, keys, scale, size, heads // k.shape[1], is_causal, _QUERIES, _KEYS)
    grid = (-(-queries // _QUERIES), heads, batch)
    _plan(tuple(None if x is None else x.dtype for x in tensors), grid, numbers)(*tensors, *numbers)
    return results


attention = define(
    "attention(Tensor q, Tensor k, Tensor v, Tensor? bias, bool is_causal, float scale)"
    " -> (Tensor, Tensor)",
    _attend,
    _empty_results,
)
