"""tl.dot_scaled, against the formats' own definitions."""

import numpy as np
import pytest
import torch
import triton
import triton.language as tl

E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6])
ROWS, DEPTH, GROUP = 16, 64, 32


@triton.jit
def load_matrix(matrix, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    return tl.load(matrix + tl.arange(0, ROWS)[:, None] * COLUMNS + tl.arange(0, COLUMNS))


@triton.jit
def multiply(a, a_scales, b, b_scales, out, KIND: tl.constexpr, BYTES: tl.constexpr):
    left, right = load_matrix(a, 16, BYTES), load_matrix(b, 16, BYTES).trans()
    scales = load_matrix(a_scales, 16, 2), load_matrix(b_scales, 16, 2)
    product = tl.dot_scaled(left, scales[0], KIND, right, scales[1], KIND)
    tl.store(out + tl.arange(0, 256).reshape(16, 16), product)


def operand(kind, random):
    """Its bytes, its scales, and the numbers that they mean."""
    if kind == "e2m1":
        codes = random.integers(0, 256, (ROWS, DEPTH // 2), np.uint8)
        nibbles = np.stack([codes % 16, codes // 16], -1).reshape(ROWS, DEPTH)
        values = np.concatenate([E2M1, -E2M1])[nibbles]
    else:
        dtype = {"e4m3": torch.float8_e4m3fn, "e5m2": torch.float8_e5m2}[kind]
        rounded = torch.tensor(random.standard_normal((ROWS, DEPTH))).to(dtype)
        codes, values = rounded.view(torch.uint8).numpy(), rounded.double().numpy()
    scales = random.integers(125, 130, (ROWS, DEPTH // GROUP), np.uint8)
    scales[3, 1] = 255
    factors = np.where(scales == 255, np.nan, 2.0 ** (scales - 127.0))
    return codes, scales, values * factors.repeat(GROUP, -1)


@pytest.mark.parametrize("kind", ["e2m1", "e4m3", "e5m2"])
def test_both_operands_are_scaled_and_a_scale_of_255_is_nan(kind, on):
    random = np.random.default_rng(0)
    (*left, a), (*right, b) = operand(kind, random), operand(kind, random)
    out = np.zeros((ROWS, ROWS), np.float32)
    multiply[(1,)](*left, *right, out, kind, left[0].shape[1], **on)
    np.testing.assert_allclose(out, a @ b.T, rtol=1e-6, atol=1e-5)
