"""Rewrites the ops that Inductor would leave to PyTorch's own kernels."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._decomp import get_decompositions
from torch._inductor.decomposition import select_decomp_table
from torch.nn import functional

from qmill.torch._matmul import matmul

aten = torch.ops.aten


def _product(a: Tensor, b: Tensor) -> Tensor:
    return matmul(a, b) if a.is_floating_point() else NotImplemented


def _product_and_sum(c: Tensor, a: Tensor, b: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    """Inductor fuses the sum into whatever follows."""
    if not a.is_floating_point():
        return NotImplemented
    product = alpha * matmul(a, b)
    return product if beta == 0 else product + beta * c


def _attend(qkv: Tensor, heads: int, mask: Tensor | None) -> Tensor:
    q, k, v = qkv.unflatten(-1, (3, heads, -1)).permute(2, 0, 3, 1, 4)
    scores = q @ k.mT * q.shape[-1] ** -0.5
    if mask is not None:
        scores = scores.masked_fill(mask != 0, -torch.inf)
    return (scores.softmax(-1) @ v).transpose(1, 2).flatten(2)


def _encoder_layer(x: Tensor, width: int, heads: int, *rest: Any) -> Tensor:
    """The single op that nn.TransformerEncoderLayer becomes when no gradient is needed."""
    qkv, projection, (use_gelu, norm_first, epsilon) = rest[0:2], rest[2:4], rest[4:7]
    norms, up, down = (rest[7:9], rest[9:11]), rest[11:13], rest[13:15]
    mask, mask_type = (*rest[15:], None, None)[:2]
    if mask is not None and mask_type == 1:  # it marks the padding of each sequence
        mask = mask[:, None, None, :]

    def attention(x: Tensor) -> Tensor:
        return functional.linear(_attend(functional.linear(x, *qkv), heads, mask), *projection)

    def feed_forward(x: Tensor) -> Tensor:
        activate = functional.gelu if use_gelu else functional.relu
        return functional.linear(activate(functional.linear(x, *up)), *down)

    for part, (gain, bias) in zip((attention, feed_forward), norms, strict=True):
        if norm_first:
            x = x + part(functional.layer_norm(x, (width,), gain, bias, epsilon))
        else:
            x = functional.layer_norm(x + part(x), (width,), gain, bias, epsilon)
    return x


_flash_attention = aten._scaled_dot_product_flash_attention_for_cpu.default
_plain_attention = get_decompositions([_flash_attention])[_flash_attention]


def _attention(*arguments: Any, **named: Any) -> Any:
    """Its gradient needs a second result that the plain form does not give."""
    if any(isinstance(value, Tensor) and value.requires_grad for value in arguments):
        return NotImplemented
    return _plain_attention(*arguments, **named)


@functools.cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    return {
        **select_decomp_table(),
        aten.mm.default: _product,
        aten.bmm.default: _product,
        aten.addmm.default: _product_and_sum,
        aten.baddbmm.default: _product_and_sum,
        aten._transformer_encoder_layer_fwd.default: _encoder_layer,
        _flash_attention: _attention,
    }
