"""Stands in for triton.language in a kernel, to give it dot_scaled, and the block pointers that
Triton 3.9 dropped. Every other name is Triton's own."""

from typing import Any

import triton
import triton.language as tl
from triton.language import core

from qmill.triton.microscaling import dot_scaled as dot_scaled


@triton.aggregate
class BlockPointer:
    base: tl.tensor
    shape: tl.tuple
    strides: tl.tuple
    offsets: tl.tuple
    block_shape: tl.constexpr

    @core.builtin
    def advance(self, offsets: Any, _semantic: Any = None) -> "BlockPointer":
        moves = zip(self.offsets, _tensors(offsets, _semantic), strict=True)
        moved = [
            _semantic.add(old, new.to(tl.int32, _semantic=_semantic), False) for old, new in moves
        ]
        return BlockPointer(self.base, self.shape, self.strides, tl.tuple(moved), self.block_shape)  # type: ignore[call-arg]

    @property
    def dtype(self) -> Any:
        return self.base.dtype


def _sequence(values: Any) -> list[Any]:
    values = core._unwrap_if_constexpr(values)
    return list(values) if isinstance(values, list | tuple | tl.tuple) else [values]


def _tensors(values: Any, semantic: Any) -> Any:
    return tl.tuple([semantic.to_tensor(value) for value in _sequence(values)])


@core.builtin
def make_block_ptr(
    base: Any,
    shape: Any,
    strides: Any,
    offsets: Any,
    block_shape: Any,
    order: Any,
    _semantic: Any = None,
) -> BlockPointer:
    """`order` only tells a GPU how to lay the block out."""
    sizes = tuple(core._unwrap_if_constexpr(size) for size in _sequence(block_shape))
    parts = [_tensors(part, _semantic) for part in (shape, strides, offsets)]
    if any(len(part) != len(sizes) for part in parts):
        raise ValueError("a block pointer's shape, strides, offsets and block must be of one rank")
    parts[2] = tl.tuple([offset.to(tl.int32, _semantic=_semantic) for offset in parts[2]])
    return BlockPointer(base, *parts, tl.constexpr(sizes))  # type: ignore[call-arg]


@core.builtin
def advance(base: BlockPointer, offsets: Any, _semantic: Any = None) -> BlockPointer:
    moved: BlockPointer = base.advance(offsets, _semantic=_semantic)
    return moved


def _elements(block: BlockPointer, boundary_check: Any, semantic: Any) -> tuple[Any, Any]:
    """The pointers and the mask. Only the corner takes 64 bits, as HVX has no such lanes."""
    sizes = _sequence(block.block_shape)
    checked = [core._unwrap_if_constexpr(axis) for axis in _sequence(boundary_check)]
    if not set(checked) <= set(range(len(sizes))):
        raise ValueError(f"boundary_check names an axis that a block of {sizes} lacks")
    pointers, mask = block.base, None
    for offset, stride in zip(block.offsets, block.strides, strict=True):
        far = semantic.mul(offset.to(tl.int64, _semantic=semantic), stride, False)
        pointers = semantic.add(pointers, far, False)
    for axis, size in enumerate(map(core._unwrap_if_constexpr, sizes)):
        others = [other for other in range(len(sizes)) if other != axis]
        index = core.expand_dims(semantic.arange(0, size), others, _semantic=semantic)
        pointers = semantic.add(pointers, semantic.mul(index, block.strides[axis], False), False)
        if axis in checked:
            index = semantic.add(index, block.offsets[axis], False)
            above = semantic.greater_equal(index, semantic.to_tensor(0))
            inside = semantic.and_(above, semantic.less_than(index, block.shape[axis]))
            mask = inside if mask is None else semantic.and_(mask, inside)
    return pointers, mask


@core.builtin
def load(
    pointer: Any,
    mask: Any = None,
    other: Any = None,
    boundary_check: Any = (),
    padding_option: Any = "",
    _semantic: Any = None,
    **hints: Any,
) -> Any:
    if isinstance(pointer, BlockPointer):
        _refuse_mask(mask, other)
        pointer, mask = _elements(pointer, boundary_check, _semantic)
        padding = {"": 0, "zero": 0, "nan": float("nan")}[
            core._unwrap_if_constexpr(padding_option) or ""
        ]
        other = None if mask is None else padding
    elif _sequence(boundary_check) or core._unwrap_if_constexpr(padding_option):
        raise ValueError("boundary_check and padding_option are for block pointers")
    return tl.load(pointer, mask, other, _semantic=_semantic, **hints)


@core.builtin
def store(
    pointer: Any,
    value: Any,
    mask: Any = None,
    boundary_check: Any = (),
    _semantic: Any = None,
    **hints: Any,
) -> Any:
    if isinstance(pointer, BlockPointer):
        _refuse_mask(mask)
        pointer, mask = _elements(pointer, boundary_check, _semantic)
    elif _sequence(boundary_check):
        raise ValueError("boundary_check is for block pointers")
    return tl.store(pointer, value, mask, _semantic=_semantic, **hints)


def _refuse_mask(*given: Any) -> None:
    if any(core._unwrap_if_constexpr(value) is not None for value in given):
        raise ValueError("a block pointer takes boundary_check, and neither `mask` nor `other`")


def __getattr__(name: str) -> Any:
    return getattr(tl, name)
