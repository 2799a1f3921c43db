"""tl.dot_scaled. Each operand is decoded and scaled in f32, and then multiplied as usual."""

from typing import Any

import triton
import triton.language as tl
from triton.language import core

_FLOATS = {"e4m3": tl.float8e4nv, "e5m2": tl.float8e5, "bf16": tl.bfloat16, "fp16": tl.float16}


@triton.jit
def _from_e2m1(nibble: tl.tensor) -> tl.tensor:
    """Its three low bits are those of an f16 that is 2**14 times too small."""
    bits = (nibble & 8) << 12 | (nibble & 7) << 9
    return bits.to(tl.uint16).to(tl.float16, bitcast=True).to(tl.float32) * 2**14


@triton.jit
def _from_e8m0(byte: tl.tensor) -> tl.tensor:
    """The highest mantissa bit makes 0 into 2**-127, and 255 into NaN."""
    exponent = byte.to(tl.int32) & 0xFF
    mantissa = tl.where((exponent == 0) | (exponent == 0xFF), 1 << 22, 0)
    return (exponent << 23 | mantissa).to(tl.float32, bitcast=True)


@triton.jit
def _unpack_rows(packed: tl.tensor) -> tl.tensor:
    both = packed.to(tl.int32)
    return tl.interleave(_from_e2m1(both), _from_e2m1(both >> 4))


@triton.jit
def _decode(
    x: tl.tensor, scale: tl.tensor, KIND: tl.constexpr, PACKS_DEPTH: tl.constexpr
) -> tl.tensor:
    """The depth is the last axis. A KIND of None is e2m1, with two to a byte."""
    if KIND is not None:
        values = x.to(KIND, bitcast=True).to(tl.float32)
    elif PACKS_DEPTH:
        values = _unpack_rows(x)
    else:
        values = _unpack_rows(x.trans()).trans()
    if scale is not None:
        factors = _from_e8m0(scale) if scale.dtype.is_int() else scale.to(tl.float32)
        groups = values.reshape(scale.shape + (values.shape[-1] // scale.shape[-1],))  # noqa: RUF005
        values = (groups * factors.expand_dims(-1)).reshape(values.shape)
    return values


@core.builtin
def dot_scaled(
    lhs: Any,
    lhs_scale: Any,
    lhs_format: Any,
    rhs: Any,
    rhs_scale: Any,
    rhs_format: Any,
    acc: Any = None,
    fast_math: Any = False,
    lhs_k_pack: Any = True,
    rhs_k_pack: Any = True,
    out_dtype: Any = tl.float32,
    _semantic: Any = None,
    _generator: Any = None,
) -> Any:
    # Triton checks the arguments, and later drops its own op, whose result nothing uses.
    operands = (lhs, lhs_scale, lhs_format, rhs, rhs_scale, rhs_format)
    tl.dot_scaled(*operands, acc, fast_math, lhs_k_pack, rhs_k_pack, out_dtype, _semantic=_semantic)

    def decode(x: Any, scale: Any, name: Any, packs_depth: Any) -> Any:
        kind = tl.constexpr(_FLOATS.get(core._unwrap_if_constexpr(name)))
        return _generator.call_JitFunction(_decode, [x, scale, kind, tl.constexpr(packs_depth)], {})

    left = decode(lhs, lhs_scale, lhs_format, lhs_k_pack)
    right = decode(tl.trans(rhs, _semantic=_semantic), rhs_scale, rhs_format, rhs_k_pack)
    return tl.dot(left, tl.trans(right, _semantic=_semantic), acc, _semantic=_semantic)
