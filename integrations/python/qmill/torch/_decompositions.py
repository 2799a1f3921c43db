"""Rewrites the ops that Inductor would leave to PyTorch's own kernels."""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._inductor.decomposition import select_decomp_table
from torch.nn import functional
from torch.utils._pytree import tree_map

from qmill.torch._attention import attention as tiled_attention
from qmill.torch._matmul import matmul

aten = torch.ops.aten

_FEW_QUERIES = 8  # their scores are linear in the length anyway, and fuse with their neighbours
_LONGEST_CHAIN = 1024  # additions to one running sum of f32
_SUMS_IN_A_ROW = 1024  # that Inductor's kernels keep along contiguous memory


def _product(a: Tensor, b: Tensor) -> Tensor:
    return matmul(a, b) if a.is_floating_point() else NotImplemented


def _product_and_sum(c: Tensor, a: Tensor, b: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    """Inductor fuses the sum into whatever follows."""
    if not a.is_floating_point():
        return NotImplemented
    product = alpha * matmul(a, b)
    return product if beta == 0 else product + beta * c


def _attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    attn_mask: Tensor | None = None,
    scale: float | None = None,
) -> tuple[Tensor, Tensor]:
    """Also gives the logarithm of each softmax's total, from which PyTorch finds the gradient."""
    if dropout_p != 0:
        return NotImplemented  # type: ignore[no-any-return]
    scale = q.shape[-1] ** -0.5 if scale is None else scale
    if q.shape[2] > _FEW_QUERIES:
        return tiled_attention(q, k, v, attn_mask, is_causal, scale)  # type: ignore[no-any-return]
    kind = torch.promote_types(q.dtype, torch.float32)
    k, v = (x.repeat_interleave(q.shape[1] // x.shape[1], 1).to(kind) for x in (k, v))
    scores = q.to(kind) @ k.mT * scale
    if attn_mask is not None:
        scores = scores + attn_mask
    if is_causal:
        is_future = torch.arange(k.shape[2]) > torch.arange(q.shape[2])[:, None]
        scores = scores.masked_fill(is_future, -torch.inf)
    peak = scores.amax(-1, keepdim=True)
    sees_nothing = peak == -torch.inf  # such a query gives zeros
    peak = peak.masked_fill(sees_nothing, 0)
    weights = (scores - peak).exp()
    total = weights.sum(-1, keepdim=True).masked_fill(sees_nothing, 1)
    out = aten.copy(torch.empty_like(q), weights @ v / total)  # in the layout that callers expect
    return out, (peak + total.log()).squeeze(-1)


def _self_attention(qkv: Tensor, heads: int, hidden: Tensor | None) -> Tensor:
    q, k, v = qkv.unflatten(-1, (3, heads, -1)).permute(2, 0, 3, 1, 4)
    mask = None if hidden is None else torch.where(hidden != 0, -torch.inf, 0.0)
    return _attention(q, k, v, attn_mask=mask)[0].transpose(1, 2).flatten(2)


def _encoder_layer(x: Tensor, width: int, heads: int, *rest: Any) -> Tensor:
    """The single op that nn.TransformerEncoderLayer becomes when no gradient is needed."""
    qkv, projection, (use_gelu, norm_first, epsilon) = rest[0:2], rest[2:4], rest[4:7]
    norms, up, down = (rest[7:9], rest[9:11]), rest[11:13], rest[13:15]
    mask, mask_type = (*rest[15:], None, None)[:2]
    if mask is not None and mask_type == 1:  # it marks the padding of each sequence
        mask = mask[:, None, None, :]

    def attention(x: Tensor) -> Tensor:
        mixed = _self_attention(functional.linear(x, *qkv), heads, mask)
        return functional.linear(mixed, *projection)

    def feed_forward(x: Tensor) -> Tensor:
        activate = functional.gelu if use_gelu else functional.relu
        return functional.linear(activate(functional.linear(x, *up)), *down)

    for part, (gain, bias) in zip((attention, feed_forward), norms, strict=True):
        if norm_first:
            x = x + part(functional.layer_norm(x, (width,), gain, bias, epsilon))
        else:
            x = functional.layer_norm(x + part(x), (width,), gain, bias, epsilon)
    return x


def _is_long(x: Tensor, dims: Any, in_order: bool) -> bool:
    dims = [dims] if isinstance(dims, int) else dims or range(x.dim())
    if x.dim() == 0 or not x.is_floating_point() or x.dtype == torch.float64:
        return False
    is_contiguous = not in_order and any(x.stride(dim) == 1 and x.shape[dim] > 1 for dim in dims)
    most = _LONGEST_CHAIN * (_SUMS_IN_A_ROW if is_contiguous else 1)
    return bool(math.prod(x.shape[dim] for dim in dims) > most)


def _in_f64_if_long(op: Any, usual: Callable[..., Any] | None) -> Callable[..., Any]:
    """Inductor adds up a long reduction in one chain, which in f32 would drift."""

    def reduce(x: Tensor, *rest: Any, **named: Any) -> Any:
        dims = rest[0] if rest else named.get("dim")
        kind = named.get("dtype") or x.dtype
        if not kind.is_floating_point or not _is_long(x, dims, op is aten.cumsum.default):
            return usual(x, *rest, **named) if usual else NotImplemented
        named.pop("dtype", None)
        return tree_map(lambda result: result.to(kind), op(x.to(kind).double(), *rest, **named))

    return reduce


@functools.cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    usual = select_decomp_table()
    sums = [aten.sum.default, aten.sum.dim_IntList, aten.mean.default, aten.mean.dim]
    sums += [aten.var.correction, aten.var_mean.correction, aten.cumsum.default]
    return {
        **usual,
        **{op: _in_f64_if_long(op, usual.get(op)) for op in sums},
        aten.mm.default: _product,
        aten.bmm.default: _product,
        aten.addmm.default: _product_and_sum,
        aten.baddbmm.default: _product_and_sum,
        aten._transformer_encoder_layer_fwd.default: _encoder_layer,
        aten._scaled_dot_product_flash_attention_for_cpu.default: _attention,
    }
