"""Results that a careless compiler gets silently wrong."""

from fractions import Fraction

import numpy as np
import pytest
import torch
import triton
import triton.language as tl


@triton.jit
def wrapping(x, out, factor, start, FORM: tl.constexpr):
    at = tl.arange(0, 256)
    number = at * factor + start
    if FORM == "compared":
        tl.store(out + at, 1, number > 5)
    elif FORM == "widened":
        tl.store(out + at, 1, number.to(tl.int64) >= -(2**30))
    elif FORM == "divided":
        tl.store(out + at, 1, number // 1000 > 5)
    else:
        tl.store(out + at, tl.load(x + number, number.to(tl.uint32) < 256, 0))


@pytest.mark.parametrize("form", ["compared", "widened", "divided", "address"])
@pytest.mark.parametrize("skip", ["", "masks"])
def test_numbers_in_masks_and_addresses_wrap(on, form, skip):
    x = np.arange(1, 257, dtype=np.int32)
    for factor, start in [(1103515245, 12345), (3, 2**31 - 100), (-5, 100 - 2**31), (2**30, 7)]:
        number = np.arange(256, dtype=np.int32) * np.int32(factor) + np.int32(start)
        expected = {
            "compared": number > 5,
            "widened": number >= -(2**30),
            "divided": number >= 6000,
            "address": np.where(number.view(np.uint32) < 256, x[number % 256], 0),
        }
        out = np.zeros(256, np.int32)
        wrapping[(1,)](x, out, factor, start, form, qmill_skip=skip, **on)
        np.testing.assert_array_equal(out, expected[form])


@triton.jit
def add_up(
    x, out, ROWS: tl.constexpr, COLUMNS: tl.constexpr, AXIS: tl.constexpr, SCAN: tl.constexpr
):
    tile = tl.load(x + tl.arange(0, ROWS * COLUMNS)).reshape(ROWS, COLUMNS)
    sums = tl.max(tl.cumsum(tile, AXIS), AXIS) if SCAN else tl.sum(tile, AXIS)
    tl.store(out + tl.arange(0, sums.shape[0]), sums)


@pytest.mark.parametrize(
    ("kind", "length", "axis", "scan"),
    [
        (np.float32, 1 << 18, 0, False),
        (np.float32, 1 << 18, 1, False),
        (np.float32, 1 << 18, 0, True),
        (np.float16, 1 << 14, 0, False),
        (np.float16, 1 << 14, 1, True),
        (np.float64, 1 << 18, 0, False),
    ],
)
def test_a_long_sum_does_not_drift(on, kind, length, axis, scan):
    x, out = np.full(2 * length, 0.1, kind), np.zeros(2, kind)
    add_up[(1,)](x, out, *((length, 2) if axis == 0 else (2, length)), axis, scan, **on)
    np.testing.assert_allclose(out, float(x[0]) * length, rtol=16 * np.finfo(kind).eps)


@triton.jit
def convert(x, out):
    at = tl.arange(0, 256)
    tl.store(out + at, tl.load(x + at).to(out.dtype.element_ty))


def converted(x, kind, on):
    out = torch.zeros(256, dtype=kind)
    convert[(1,)](x.repeat(256)[:256].contiguous(), out, **on)
    return out[: len(x)]


@pytest.mark.parametrize(
    ("source", "target", "power", "bits"),
    [
        (torch.float64, torch.float16, 3, 11),
        (torch.float64, torch.bfloat16, 10, 8),
        (torch.int32, torch.bfloat16, 30, 8),
        (torch.int64, torch.bfloat16, 62, 8),
        (torch.float64, torch.float8_e4m3fn, 3, 4),
    ],
)
def test_a_conversion_rounds_once(on, source, target, power, bits):
    """Each number is so near a tie that f32 would make one of it."""
    hair = Fraction(1, 2**30) if source.is_floating_point else 1
    unit = Fraction(2) ** (power + 1 - bits)
    ties = [sign * (2**power + n * unit / 2) for sign in (1, -1) for n in (1, 3)]
    given = [tie + side * hair for tie in ties for side in (1, -1)]
    nearest = [float(tie + side * unit / 2) for tie in ties for side in (1, -1)]
    x = torch.tensor([(float if source.is_floating_point else int)(n) for n in given], dtype=source)
    assert converted(x, target, on).double().tolist() == nearest


@pytest.mark.parametrize("kind", [torch.float8_e4m3fn, torch.float8_e5m2])
def test_fp8_converts_as_pytorch_does_but_saturates(on, kind):
    every = torch.arange(256, dtype=torch.uint8).view(kind)
    same = {"rtol": 0, "atol": 0, "equal_nan": True}
    torch.testing.assert_close(converted(every, torch.float32, on), every.float(), **same)
    most = torch.finfo(kind).max
    for x in (every.float() * 1.125, every.float() * 1.0625, every.float() * 0.7):
        expected = x.clamp(-most, most).to(kind).float()
        torch.testing.assert_close(converted(x, kind, on).float(), expected, **same)


@triton.jit
def extremes(x, out, n, LEFT: tl.constexpr):
    at = tl.arange(0, 128)
    row = x + tl.program_id(0) * 128 + at
    tl.store(out + 2 * tl.program_id(0), tl.argmax(tl.load(row, at < n, -float("inf")), 0, LEFT))
    tl.store(out + 2 * tl.program_id(0) + 1, tl.argmin(tl.load(row, at < n, float("inf")), 0, LEFT))


@pytest.mark.parametrize("left", [True, False])
def test_argmax_agrees_with_numpy_and_never_gives_a_masked_lane(on, left):
    x = np.random.default_rng(0).standard_normal((6, 128)).astype(np.float32)
    x[0], x[1], x[2], x[3, [3, 30]], x[4, 36] = -np.inf, np.inf, np.nan, np.nan, np.nan
    out = np.zeros((6, 2), np.int32)
    extremes[(6,)](x, out, 37, left, **on)
    np.testing.assert_array_equal(out.T, [x[:, :37].argmax(1), x[:, :37].argmin(1)])
