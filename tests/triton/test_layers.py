"""The usual layers of a model agree with NumPy. Every array ends at a guard page."""

import numpy as np
import pytest
import triton_layers
from support.layers import PASSES, check, guarded

RAGGED = {
    "add": ((10007,), {}),
    "sum_into": ((50021,), {}),
    "gelu": ((10007,), {}),
    "silu": ((10007,), {}),
    "softmax": ((13, 781), {}),
    "online_softmax": ((5, 2501), {}),
    "rms_norm": ((13, 781), {}),
    "layer_norm": ((13, 781), {}),
    "rope": ((11, 3, 80), {}),
    "matmul": ((67, 45, 99), {"tile": (32, 64, 16)}),
    "attention": ((2, 75, 32), {"tile": (32, 32)}),
    "dequantize_multiply": ((37, 5), {}),
}
RESHAPING = {"sum_into", "matmul", "dequantize_multiply"}

MILLION = 1 << 20
ONE_TILE = {
    "add": ((MILLION - 3,), {"block": MILLION}),
    "sum_into": ((MILLION - 3,), {"block": MILLION}),
    "gelu": ((MILLION - 3,), {"block": MILLION}),
    "silu": ((MILLION - 3,), {"block": MILLION}),
    "softmax": ((1, MILLION - 3), {}),
    "online_softmax": ((1, MILLION - 3), {"block": MILLION}),
    "rms_norm": ((1, MILLION - 3), {}),
    "layer_norm": ((1, MILLION - 3), {}),
    "rope": ((1023, 16, 128), {"block": MILLION}),
    "matmul": ((1021, 3, 1019), {"tile": (1024, 1024, 4)}),
    "attention": ((1, 1021, 4), {"tile": (1024, 1024)}),
    "dequantize_multiply": ((32765, 1), {"block": 32768}),
}


@pytest.mark.parametrize("name", RAGGED)
def test_ragged_sizes_and_in_place(name, on):
    sizes, tiling = RAGGED[name]
    check(name, sizes, **tiling, **on)
    if name not in RESHAPING:
        check(name, sizes, in_place=True, **tiling, **on)


@pytest.mark.parametrize("name", ONE_TILE)
def test_one_tile_of_a_million_elements(name, on):
    sizes, tiling = ONE_TILE[name]
    check(name, sizes, **tiling, **on)


@pytest.mark.parametrize("skipped", [*PASSES, ",".join(PASSES)])
def test_results_are_right_with_a_pass_off(skipped):
    check("attention", (1, 75, 32), tile=(128, 64), qmill_skip=skipped, qmill_threads=3)
    check("softmax", (1, 40001), in_place=True, qmill_skip=skipped, qmill_threads=3)


def test_the_dsp_is_right_with_every_pass_off():
    sizes, tiling = RAGGED["attention"]
    check("attention", sizes, **tiling, qmill_skip=",".join(PASSES), qmill_device="hexagon-sim")


def test_bytes_multiply_exactly(on):
    random = np.random.default_rng(0)
    a, b = (guarded(random.integers(-128, 128, shape, np.int8)) for shape in [(67, 45), (45, 99)])
    out = guarded(np.zeros((67, 99), np.int32))
    triton_layers.matmul(a, b, out, tile=(32, 64, 32), **on)
    np.testing.assert_array_equal(out, a.astype(np.int32) @ b)


def test_the_least_scratch_changes_nothing(on):
    options = {"qmill_threads": 2, "qmill_scratch": 256 << 10, **on}
    check("attention", (2, 140, 64), tile=(128, 128), **options)


@pytest.mark.parametrize("count", [3 << 20, (3 << 20) - 3])  # the output is aligned, or is not
def test_output_too_large_for_the_caches(count):
    check("add", (count,))


def test_threads_do_not_change_the_bits():
    x = np.random.default_rng(0).standard_normal((1, 100_000), np.float32)
    results = [np.empty_like(x) for _ in range(3)]
    for threads, out in zip([1, 2, 7], results, strict=True):
        triton_layers.softmax(x, out, qmill_threads=threads)
    assert results[0].tobytes() == results[1].tobytes() == results[2].tobytes()


@pytest.mark.parametrize("shift", [-40, -1, 1, 40])
def test_a_tile_is_loaded_before_it_is_stored(shift, on):
    memory = np.arange(5000, dtype=np.float32)
    x, out = memory[100:4100], memory[100 + shift : 4100 + shift]
    expected = x + x
    triton_layers.add(x, x, out, **on)
    np.testing.assert_array_equal(out, expected)
