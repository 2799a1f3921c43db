"""The parts of the language that the layers and the random kernels do not reach."""

import inspect
import math

import numpy as np
import pytest
import torch
import triton
import triton.language as tl
from qmill import Error
from support.layers import guarded, normal
from triton.language.extra import libdevice
from triton.tools.tensor_descriptor import TensorDescriptor


def line_of(kernel, text):
    lines, first = inspect.getsourcelines(kernel.fn)
    return first + next(i for i, line in enumerate(lines) if text in line)


INLINE = {
    "exp": np.exp,
    "exp2": np.exp2,
    "expm1": np.expm1,
    "log": np.log,
    "log2": np.log2,
    "log10": np.log10,
    "log1p": np.log1p,
    "sin": np.sin,
    "cos": np.cos,
    "tan": np.tan,
    "tanh": np.tanh,
    "erf": np.vectorize(math.erf),
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "rint": np.rint,
    "trunc": np.trunc,
    "round": lambda x: np.copysign(np.floor(np.abs(x) + 0.5), x),
    "isnan": np.isnan,
    "isinf": np.isinf,
}
FROM_LIBM = {"atan": np.arctan, "sinh": np.sinh, "cbrt": np.cbrt}


@triton.jit
def apply_each(x, out, NAMES: tl.constexpr, COUNT: tl.constexpr):
    at = tl.program_id(0) * 256 + tl.arange(0, 256)
    for i in tl.static_range(COUNT):
        result = getattr(libdevice, NAMES[i])(tl.load(x + at))
        tl.store(out + i * tl.num_programs(0) * 256 + at, result)


def check_functions(functions, **options):
    """Within 4 units in the last place, on floats of every size and on the special ones."""
    random = np.random.default_rng(0)
    any_bits = random.integers(0, 2**32, 4096, np.uint32).view(np.float32)
    special = [0, -0.0, 1, -1, 0.5, 2.5, np.inf, -np.inf, np.nan, 88.7, -103, 1e-40]
    usual = random.standard_normal(8192 - len(special)) * random.choice([0.3, 3, 40], 8180)
    x = np.concatenate([any_bits, special, usual], dtype=np.float32)
    out = np.zeros((len(functions), len(x)), np.float32)
    apply_each[(len(x) // 256,)](x, out, tuple(functions), len(functions), **options)
    with np.errstate(all="ignore"):
        for ours, (name, reference) in zip(out, functions.items(), strict=True):
            expected = reference(x.astype(np.float64)).astype(np.float32)
            np.testing.assert_allclose(ours, expected, rtol=4 * 2**-23, atol=3e-45, err_msg=name)


def test_inline_maths(on):
    check_functions(INLINE, **on)


def test_maths_from_libm():
    check_functions(INLINE | FROM_LIBM, qmill_skip="maths")


@triton.jit
def in_double(arrays, power, large, negate):
    at = tl.arange(0, 32)
    x = tl.load(arrays[0] + at)
    y = libdevice.pow(tl.abs(x), power) + x % 0.25 + tl.exp(x) + (large >> 40)
    both = tl.cat(tl.where(negate, -y, y), tl.flip(x, 0))
    tl.store(arrays[1] + tl.arange(0, 64), both)


def test_doubles_and_every_kind_of_argument():
    x, out = np.random.default_rng(0).standard_normal(32), np.zeros(64)
    in_double[(1,)]((x, out), 1.5, -3 << 40, True)
    y = np.abs(x) ** 1.5 + np.fmod(x, 0.25) + np.exp(x) - 3
    np.testing.assert_allclose(out, [*-y, *x[::-1]], rtol=1e-13)


@triton.jit
def narrow(x, nearest, chopped, back):
    at = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    value = tl.load(x + at)
    tl.store(nearest + at, value)
    tl.store(chopped + at, value.to(chopped.dtype.element_ty, fp_downcast_rounding="rtz"))
    tl.store(back + at, tl.load(nearest + at))


@pytest.mark.parametrize("kind", [torch.float16, torch.bfloat16])
def test_narrow_floats_round_as_torch_does(kind, on):
    every = torch.arange(-(2**15), 2**15, dtype=torch.int16).view(kind).float()
    ties = (every[:-1].double() + every[1:]).div(2).float()
    x = torch.cat([every, ties, ties * 1.0001, torch.tensor([65520.0, 1e9])])
    nearest, chopped, back = torch.empty_like(x, dtype=kind), x.to(kind), torch.empty_like(x)
    narrow[(len(x) // 1024,)](x, nearest, chopped, back, **on)
    away = (x.to(kind).float().abs() > x.abs()).to(torch.int16)
    expected = [x.to(kind), (x.to(kind).view(torch.int16) - away).view(kind), x.to(kind).float()]
    torch.testing.assert_close([nearest, chopped, back], expected, rtol=0, atol=0, equal_nan=True)


@triton.jit
def copy_some(source, target, n, STRIDE: tl.constexpr):
    at = tl.arange(0, 256)
    tl.store(target + at * STRIDE, tl.load(source + at * STRIDE, mask=at < n), mask=at < n)


@pytest.mark.parametrize("kind", [bool, np.int8, np.float16, np.int64, np.float64])
def test_masked_lanes_are_never_touched(kind, on):
    for stride in (1, 3):
        source = guarded((np.arange(98 * stride + 1) % 7).astype(kind))
        target = guarded(np.zeros_like(source))
        copy_some[(1,)](source, target, 99, stride, **on)
        np.testing.assert_array_equal(target, source * (np.arange(len(source)) % stride == 0))


@triton.jit
def sum_padded(source, out, first, end, STEP: tl.constexpr, OTHER: tl.constexpr):
    at = tl.arange(0, 512)
    inside = at < end if STEP > 0 else 511 - at < end
    values = tl.load(source + first + at, inside, OTHER)
    tl.store(out + at, values + 1)
    tl.store(out + 512, tl.sum(values))


@pytest.mark.parametrize(("step", "other"), [(1, None), (-1, 2.5)])
def test_padding_at_either_end_holds_its_other(step, other, on):
    for end in (0, 3, 64, 299, 512):
        source, out = guarded(np.arange(1, end + 2, dtype=np.float32)), np.zeros(513, np.float32)
        sum_padded[(1,)](source, out, 0 if step > 0 else end - 512, end, step, other, **on)
        values = np.concatenate([source[:end], np.full(512 - end, other or 0)][::step])
        np.testing.assert_array_equal(out, [*values + 1, values.sum()])


@triton.jit
def turn(source, out, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    at = tl.arange(0, ROWS * COLUMNS)
    tl.store(out + at.reshape(COLUMNS, ROWS), tl.load(source + at.reshape(ROWS, COLUMNS)).trans())


@pytest.mark.parametrize("shape", [(16, 64), (128, 32), (2, 64)])
def test_a_transposition_moves_every_element(shape):
    source, out = normal(*shape), guarded(np.zeros(shape[::-1], np.float32))
    turn[(1,)](source, out, *shape)
    np.testing.assert_array_equal(out, source.T)


@triton.jit
def keep_odd(source, target):
    at = tl.arange(0, 128)
    value = tl.load(source + at).to(tl.int32)
    tl.store(target + at, value, mask=value % 2 != 0)


@pytest.mark.parametrize("kind", [np.int8, np.uint16])
def test_narrow_rows_end_where_they_end_and_masks_may_be_ragged(kind, on):
    source = guarded(np.random.default_rng(0).integers(0, 1 << 16, 128).astype(kind))
    target = guarded(np.zeros(128, np.int32))
    keep_odd[(1,)](source, target, **on)
    np.testing.assert_array_equal(target, source * (source % 2))


@triton.jit
def number_cells(out):
    x, y, z = tl.program_id(0), tl.program_id(1), tl.program_id(2)
    if x == y:
        return
    cell = tl.arange(0, 2)[:, None, None] * 32 + tl.arange(0, 32).reshape(1, 4, 8)
    instance = (x * tl.num_programs(1) + y) * tl.num_programs(2) + z
    tl.store(out + instance * 64 + cell, instance * 100 + cell.permute(2, 0, 1).reshape(2, 4, 8))


def test_three_dimensions_and_an_early_return(on):
    out = np.zeros((5, 3, 7, 64), np.int32)
    number_cells[(5, 3, 7)](out, **on)
    cells = np.arange(64).reshape(2, 4, 8).transpose(2, 0, 1).ravel()
    expected = np.arange(105).reshape(5, 3, 7, 1) * 100 + cells
    expected[range(3), range(3)] = 0
    np.testing.assert_array_equal(out, expected)


@triton.jit
def tally(x, counts, sums, extremes, lock, locked):
    at = tl.program_id(0) * 64 + tl.arange(0, 64)
    value = tl.load(x + at)
    tl.atomic_add(counts + (value.to(tl.int32) & 7), 1, mask=value > -5)
    tl.atomic_add(sums + at % 4, value)
    tl.atomic_max(extremes, tl.max(value))
    tl.atomic_min(extremes + 1, tl.min(value))
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    tl.store(locked, tl.load(locked) + 1)
    tl.atomic_xchg(lock, 0)


def test_atomics_lose_no_update(on):
    x = np.round(normal(200 * 64) * 9)
    counts, lock, locked = (np.zeros(size, np.int32) for size in (8, 1, 1))
    sums, extremes = np.zeros(4, np.float32), np.zeros(2, np.float32)
    tally[(200,)](x, counts, sums, extremes, lock, locked, qmill_threads=4, **on)
    assert list(counts) == list(np.bincount(x[x > -5].astype(int) & 7))
    assert list(sums) == list(x.reshape(-1, 4).sum(0))
    assert (*extremes, *locked) == (x.max(), x.min(), 200)


@triton.jit
def merge_moments(count, mean, squares, other_count, other_mean, other_squares):
    total = count + other_count
    step = other_mean - mean
    spread = step * step * count * other_count / total
    return total, mean + step * other_count / total, squares + other_squares + spread


@triton.jit
def compose(scale, shift, then_scale, then_shift):
    return scale * then_scale, shift * then_scale + then_shift


@triton.jit
def custom_regions(x, variance, filtered, ordered):
    at = tl.arange(0, 512)
    value = tl.load(x + at)
    ones = tl.full((512,), 1, tl.float32)
    count, _, squares = tl.reduce((ones, value, ones * 0), 0, merge_moments)
    tl.store(variance, squares / count)
    tl.store(filtered + at, tl.associative_scan((ones / 2, value), 0, compose)[1])
    tl.store(ordered + tl.arange(0, 16), tl.sort(tl.load(x + tl.arange(0, 16))))


def test_reductions_and_scans_take_any_region(on):
    x = normal(512)
    variance, filtered, ordered = (np.zeros(size, np.float32) for size in (1, 512, 16))
    custom_regions[(1,)](x, variance, filtered, ordered, **on)
    np.testing.assert_allclose(variance, x.var(), rtol=1e-5)
    np.testing.assert_allclose(filtered, np.convolve(x, 0.5 ** np.arange(60))[:512], atol=1e-5)
    np.testing.assert_array_equal(ordered, np.sort(x[:16]))


@triton.jit
def draw(integers, uniform, seed):
    at = tl.arange(0, 4096)
    tl.store(integers + at, tl.randint(seed, at))
    tl.store(uniform + at, tl.rand(seed, at))


def test_random_numbers_are_philox(on):
    integers, uniform = np.zeros(4096, np.uint32), np.zeros(4096, np.float32)
    draw[(1,)](integers, uniform, 0, **on)
    assert integers[0] == 0x6627E8D5  # Philox4x32-10's known answer for a zero counter and key
    assert uniform.min() >= 0 and uniform.max() < 1
    assert np.histogram(uniform, 4, (0, 1))[0] == pytest.approx([1024] * 4, abs=100)


@triton.jit
def transpose_blocks(source, target, rows, columns):
    out = tl.make_tensor_descriptor(target, [columns, rows], [rows, 1], [32, 16])
    row, column = tl.program_id(0) * 16, tl.program_id(1) * 32
    out.store([column, row], source.load([row, column]).T)


def test_tensor_descriptors(on):
    x, out = torch.randn(20, 44), torch.zeros(44, 20)
    transpose_blocks[(2, 2)](TensorDescriptor.from_tensor(x, [16, 32]), out, 20, 44, **on)
    assert torch.equal(out, x.T)


@triton.jit
def batched_dot(a, b, out):
    at = tl.arange(0, 2 * 32 * 32).reshape(2, 32, 32)
    tl.store(out + at, tl.dot(tl.load(a + at), tl.load(b + at)))


def test_a_batched_dot_of_bf16(on):
    a, b = torch.randn(2, 2, 32, 32).bfloat16()
    out = torch.zeros(2, 32, 32)
    batched_dot[(1,)](a, b, out, **on)
    torch.testing.assert_close(out, a.float() @ b.float())


@triton.jit
def report(x, limit):
    value = tl.load(x + tl.arange(0, 2))
    tl.device_print("100% odd?? \\n */", value)
    tl.device_print("halved", value / 2)
    tl.device_print("bits", limit, hex=True)
    tl.device_assert(value < limit, "over %s the limit")


def test_prints_and_assertions(on, capsys):
    x = np.array([-3, 40], np.int32)
    report[(1,)](x, 255, debug=True, **on)
    assert capsys.readouterr().out.splitlines() == [
        "pid (0, 0, 0) idx (0) 100% odd?? \\n */: -3",
        "pid (0, 0, 0) idx (1) 100% odd?? \\n */: 40",
        "pid (0, 0, 0) idx (0) halved: -1.5",
        "pid (0, 0, 0) idx (1) halved: 20",
        "pid (0, 0, 0) bits: 0xff",
    ]
    place = f"test_language.py:{line_of(report, 'device_assert')}"
    with pytest.raises(Error, match=f"{place}: assertion failed.*over %s the limit"):
        report[(1,)](x, 7, debug=True, **on)
    report[(1,)](x, 41, debug=True, **on)


@triton.jit
def check_all(x, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    tl.device_assert(tl.load(x + at) == 0, "not zero")
    tl.store(x + at, 1)


def test_one_member_failing_does_not_hang_its_team(on):
    x = np.zeros(1 << 16, np.int32)
    x[-1] = 5
    with pytest.raises(Error, match="not zero"):
        check_all[(1,)](x, len(x), debug=True, qmill_threads=4, **on)
    assert x[0] == 0


@triton.jit
def unsupported(x, WHAT: tl.constexpr):
    at = tl.arange(0, 32)
    if WHAT == "j0":
        tl.store(x + at, libdevice.j0(tl.load(x + at)))
    else:
        tl.store(x + at, tl.inline_asm_elementwise("", "=r,r", [at], tl.int32, True, 1))


@pytest.mark.parametrize(("what", "call"), [("j0", "j0"), ("inline_asm", "inline_asm_elementwise")])
def test_what_is_missing_is_named_with_its_line(what, call):
    line = line_of(unsupported, f".{call}(")
    with pytest.raises(Error, match=f"test_language.py:{line}: .*{what}.* not supported"):
        unsupported[(1,)](np.zeros(32, np.float32), what, qmill_device="hexagon-sim")


@triton.jit
def copy_rows(source, target, counts, rows):
    at = tl.arange(0, 256)
    total = tl.zeros([256], tl.int32)
    reading, writing, counting = source, target, counts
    for _ in range(rows):
        total += at
        reading += 512
        writing += 512
        counting += 256
        tl.store(writing + at, tl.load(reading + at))
    tl.store(counting + at, total)


def test_pointers_that_a_loop_carries_beside_a_tensor_may_overlap():
    memory = np.arange(2048, dtype=np.int32)
    expected = memory.copy()
    for start in (512, 1024):
        expected[start + 40 : start + 296] = memory[start : start + 256]
    copy_rows[(1,)](memory, memory[40:], np.zeros(1024, np.int32), 2)
    np.testing.assert_array_equal(memory, expected)
