"""Triton's standard library, libdevice, calls, and what Hexagon-MLIR's kernels use."""

import math
import warnings

import numpy as np
import pytest
import triton
import triton.language as tl
from qmill.triton import hexagon_mlir
from triton.language.extra import libdevice


@triton.jit
def rearrange(x, out):
    at = tl.arange(0, 512)
    values = tl.load(x + at)
    tl.store(out + at, tl.sort(values))
    tl.store(out + 512 + at, tl.sort(values.reshape(16, 32), descending=True).reshape(512))
    tl.store(out + 1024 + at, tl.flip(values, 0))
    tl.store(out + 1536 + tl.arange(0, 8), tl.topk(values, 8))


def test_large_tiles_are_sorted_and_flipped(on, random):
    x, out = random.standard_normal(512).astype(np.float32), np.zeros(1544, np.float32)
    rearrange[(1,)](x, out, **on)
    rows = np.sort(x.reshape(16, 32))[:, ::-1].ravel()
    np.testing.assert_array_equal(out, np.r_[np.sort(x), rows, x[::-1], np.sort(x)[:-9:-1]])


@triton.jit(noinline=True)
def collatz(x):
    if x % 2 == 0:
        return x // 2, 0
    return 3 * x + 1, 1


@triton.jit
def ordered(a, b):
    if a > b:
        return b * 3, a
    return a, b - 1


@triton.jit
def count_and_map(x, out):
    at = tl.arange(0, 64)
    values = tl.load(x + at)
    tl.store(out + tl.arange(0, 16), tl.histogram(values, 16, mask=at < 50))
    (pairs,) = tl.map_elementwise(ordered, values, pack=2)
    tl.store(out + 16 + at, pairs)
    number, odd = tl.load(x), 0
    for _ in range(5):
        number, was_odd = collatz(number)
        odd += was_odd
    tl.store(out + 80, 100 * collatz(number)[0] + odd)


def test_histograms_maps_and_calls(on, random):
    x, out = random.integers(-3, 20, 64, np.int32), np.zeros(81, np.int32)
    x[0] = 7  # 22, 11, 34, 17, 52, 26
    count_and_map[(1,)](x, out, **on)
    pairs = [(b * 3, a) if a > b else (a, b - 1) for a, b in x.reshape(-1, 2)]
    counts = [(x[:50] == value).sum() for value in range(16)]
    np.testing.assert_array_equal(out, np.r_[counts, np.ravel(pairs), 2603])


@triton.jit
def apply(x, y, out, NAMES: tl.constexpr, UNARY: tl.constexpr, COUNT: tl.constexpr):
    at = tl.arange(0, 256)
    for i in tl.static_range(COUNT):
        if i < UNARY:
            result = getattr(libdevice, NAMES[i])(tl.load(x + at))
        else:
            result = getattr(libdevice, NAMES[i])(tl.load(x + at), tl.load(y + at))
        tl.store(out + 256 * i + at, result)


def applied(unary, binary, x, y, **options):
    names = (*unary, *binary)
    out = np.zeros((len(names), 256), x.dtype)
    apply[(1,)](x, y, out, names, len(unary), len(names), **options)
    return dict(zip(names, out, strict=True))


@pytest.mark.parametrize("kind", [np.int32, np.int64])
def test_libdevices_integer_functions(on, random, kind):
    limits = np.iinfo(kind)
    x, y = random.integers(limits.min, limits.max, (2, 256), kind) >> random.integers(
        0, 32, (2, 256), kind
    )
    x[:3] = 0, -1, limits.min

    def digits(a):
        return f"{a % 2**limits.bits:0{limits.bits}b}"

    unary = {
        "popc": lambda a, _: digits(a).count("1"),
        "clz": lambda a, _: (digits(a) + "1").index("1"),
        "ffs": lambda a, _: digits(a)[::-1].find("1") + 1,
        "brev": lambda a, _: int(digits(a)[::-1], 2) - (a % 2 << limits.bits),
    }
    binary = {
        "mulhi": lambda a, b: a * b >> limits.bits,
        "hadd": lambda a, b: (a + b) // 2,
        "rhadd": lambda a, b: (a + b + 1) // 2,
    }
    for name, got in applied(unary, binary, x, y, **on).items():
        assert got.tolist() == list(map((unary | binary)[name], x.tolist(), y.tolist())), name


@pytest.mark.parametrize(("kind", "tolerance"), [(np.float32, 5e-7), (np.float64, 2e-12)])
def test_hexagon_has_the_maths_of_libm(random, kind, tolerance):
    """The CPU's come from the C library."""
    unary = "sqrt rsqrt exp exp2 expm1 log log2 log10 log1p sin cos tan tanh erf erfc asin acos"
    unary = (unary + " atan sinh cosh asinh acosh atanh cbrt lgamma tgamma").split()
    binary = ["div_rn", "pow", "fmod", "remainder", "atan2", "hypot", "nextafter"]
    special = [0, -0.0, 1, -1, 2, -3, math.inf, -math.inf, math.nan, np.finfo(kind).tiny / 8]
    magnitudes = 10.0 ** random.integers(-3, 4, (2, 256))
    x, y = (random.standard_normal((2, 256)) * magnitudes).astype(kind)
    x[:100], y[:100] = np.repeat(special, 10), np.tile(special, 10)
    expected = applied(unary, binary, x, y)
    for name, got in applied(unary, binary, x, y, qmill_device="hexagon-sim").items():
        is_exact = name in ("sqrt", "div_rn", "fmod", "remainder", "nextafter")
        close = {"rtol": 0} if is_exact else {"rtol": tolerance, "atol": np.finfo(kind).tiny}
        np.testing.assert_allclose(got, expected[name], err_msg=name, **close)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(expected["nextafter"], np.nextafter(x, y))


@triton.jit
def block_product(a, b, out, depth):
    left = tl.make_block_ptr(a, (20, depth), (depth, 1), (0, 0), (32, 16), (1, 0))
    right = tl.make_block_ptr(b, (depth, 30), (1, depth), (0, 0), (16, 32), (0, 1))
    sums = tl.zeros((32, 32), tl.float32)
    for _ in range(0, depth, 16):
        sums += tl.dot(tl.load(left, boundary_check=(0, 1)), tl.load(right, boundary_check=(0, 1)))
        left, right = tl.advance(left, (0, 16)), right.advance((16, 0))
    tl.store(
        tl.make_block_ptr(out, (20, 30), (30, 1), (0, 0), (32, 32), (1, 0)),
        sums,
        boundary_check=(0, 1),
    )


def test_block_pointers_and_hexagon_mlirs_options(on, random, recwarn):
    a, b = random.integers(-9, 9, (2, 30, 41)).astype(np.float32)
    out = np.zeros((20, 30), np.float32)
    options = {"enableVectorization": False, "enableHVXInlining": True}
    hexagon_mlir._warn_once.cache_clear()
    warnings.simplefilter("always")  # until recwarn ends
    for _ in range(2):
        kernel = block_product[(1,)](a, b, out, 41, debug=True, **options, **on)
    np.testing.assert_array_equal(out, a[:20] @ b.T)
    assert kernel.metadata.qmill_skip == "vectorize"
    assert sum("heeds only" in str(warning.message) for warning in recwarn) == 1


@pytest.mark.parametrize("kind", [np.float16, np.float32, np.float64])
def test_sigmoid_takes_any_float(on, kind):
    x, out = np.linspace(-9, 9, 256).astype(kind), np.zeros(256, kind)
    apply[(1,)](x, x, out, ("sigmoid",), 1, 1, **on)
    expected = 1 / (1 + np.exp(-x.astype(np.float64)))
    np.testing.assert_allclose(out, expected, rtol=max(8 * np.finfo(kind).eps, 1e-11))
