"""What the passes do on Hexagon: by the emulated DSP's counters, and in the devices' assembly."""

import re

import numpy as np
import pytest
import triton
import triton.language as tl
import triton_layers
from qmill.triton import open_device
from support.layers import check
from support.logits import run_tool

COUNT = 1 << 18


def counters_of(skipped, scratch):
    """One large instance. Each size of scratch is a device of its own, with fresh counters."""
    x = np.arange(COUNT - 5, dtype=np.int32)
    out = np.zeros_like(x)
    options = {"qmill_device": "hexagon-sim", "qmill_scratch": scratch, "qmill_skip": skipped}
    device = open_device("hexagon-sim", 0, scratch)
    triton_layers.add(x, x[::-1].copy(), out, block=COUNT, **options)
    assert (out == len(x) - 1).all()
    return device.counters()


def busy_workers(counters):
    packets = [counters[f"worker_{worker}_packets"] for worker in range(4)]
    return sum(count > max(packets) / 4 for count in packets)


@pytest.fixture(scope="module")
def counters():
    passes = ["", "allocate", "dma", "tile", "thread", "vectorize"]
    return {name: counters_of(name, (1 << 20) + i * 4096) for i, name in enumerate(passes)}


def test_tiles_lie_in_vtcm(counters):
    assert counters[""]["vtcm_bytes_touched"] >= 256 << 10
    assert counters["allocate"]["vtcm_bytes_touched"] == 0


def test_copies_start_ahead_of_the_compute(counters):
    assert counters[""]["dma_bytes"] > 0.99 * 2 * 4 * COUNT
    # With two operands, half the copies would overlap even with no second buffer.
    assert counters[""]["dma_copies_ahead"] > 0.8 * counters[""]["dma_copies"]
    assert counters["dma"]["dma_copies"] == counters["tile"]["dma_copies"] == 0


def test_four_workers_share_one_instance(counters):
    assert busy_workers(counters[""]) == 4
    assert busy_workers(counters["thread"]) == 1


def test_integer_code_is_vector(counters):
    assert counters["vectorize"]["packets"] > 6 * counters[""]["packets"]


@pytest.mark.parametrize("target", ["hexagon-sim", "hexagon-v73", "hexagon-v75", "hexagon-v79"])
def test_only_the_devices_get_hvx_float(target, qmill):
    ttir = check("softmax", (13, 781)).asm["ttir"].encode()
    assembly = qmill("compile", "-", "--target", target, "--emit", "asm", input=ttir)
    multiplies = re.search(r"v\d+\.qf32 = vmpy\(", assembly)
    assert bool(multiplies) == (target != "hexagon-sim")


@triton.jit
def gather(source, indices, out):
    at = tl.arange(0, 128)
    tl.store(out + at, tl.load(source + tl.load(indices + at)))


def test_a_gather_of_halves_keeps_every_lane():
    """Without -fno-unroll-loops, it loses every eighth."""
    source = np.arange(1, 129, dtype=np.uint16)
    indices = np.random.default_rng(0).permutation(128).astype(np.int32)
    out = np.zeros_like(source)
    gather[(1,)](source, indices, out, qmill_device="hexagon-sim")
    np.testing.assert_array_equal(out, source[indices])


@triton.jit
def divide(x, y, out):
    at = tl.arange(0, 4096)
    tl.store(out + at, tl.load(x + at) / tl.load(y + at))


def test_the_devices_division_is_right_on_a_cpu(tmp_path, monkeypatch):
    compiler = tmp_path / "cc"
    compiler.write_text('#!/bin/sh\nexec cc -D__HVX_ARCH__=73 "$@"\n')
    compiler.chmod(0o700)
    monkeypatch.setenv("QMILL_CC", str(compiler))
    random = np.random.default_rng(0)
    x, y = (random.standard_normal((2, 4096)) * 10 ** random.uniform(-15, 15, (2, 4096))).astype(
        "f"
    )
    y[:6] = [0, -0.0, np.inf, -np.inf, np.nan, 1]
    out = np.zeros_like(x)
    divide[(1,)](x, y, out)
    with np.errstate(divide="ignore"):
        np.testing.assert_allclose(out, x / y, rtol=2 * 2**-23)
        assert (out[6:] != (x / y)[6:]).any(), "it is not the CPU's own division"


def test_a_matmul_for_a_device_links_and_multiplies_in_hvx(qmill, tmp_path):
    ttir = check("matmul", (67, 45, 99), tile=(32, 64, 16)).asm["ttir"].encode()
    arguments = ["compile", "-", "--target", "hexagon-v75"]
    assembly = qmill(*arguments, "--emit", "asm", input=ttir)
    assert len(re.findall(r"\.qf32 = vmpy\(", assembly)) >= 16
    qmill(*arguments, "-o", tmp_path / "matmul.so", input=ttir)
    assert (tmp_path / "matmul.so").read_bytes()[18] == 164  # ELF's number for Hexagon
    assert run_tool("readelf", "-lW", tmp_path / "matmul.so").count(" LOAD ") <= 2


@triton.jit
def product(a, b, out):
    rows, depth, columns = tl.arange(0, 16)[:, None], tl.arange(0, 512), tl.arange(0, 64)[None, :]
    left = tl.load(a + rows * 512 + depth[None, :])
    right = tl.load(b + depth[:, None] * 64 + columns)
    start = tl.load(out + rows * 64 + columns)
    tl.store(out + rows * 64 + columns, tl.dot(left, right, start))


def test_a_dot_of_halves_takes_hmx_when_asked(monkeypatch):
    random = np.random.default_rng(0)
    a, b = (300 * random.standard_normal(shape).astype("f2") for shape in [(16, 512), (512, 64)])
    packets = []
    for hmx, error in [(0, 1e-5), (1, 1e-3)]:
        monkeypatch.setenv("QMILL_HMX", str(hmx))
        scratch = (2 << 20) + hmx * 4096
        out = np.full((16, 64), 1e6, np.float32)
        product[(1,)](a, b, out, qmill_device="hexagon-sim", qmill_scratch=scratch)
        wanted = a.astype("f8") @ b.astype("f8") + 1e6
        np.testing.assert_allclose(out, wanted, atol=error * np.abs(wanted).max())
        packets.append(open_device("hexagon-sim", 0, scratch).counters()["packets"])
    assert packets[1] < packets[0]


@triton.jit
def common_bits(a, b, out):
    at = tl.arange(0, 128)
    tl.store(out + at, tl.load(a + at) & tl.load(b + at))


@pytest.mark.parametrize("kind", [np.uint16, np.uint8])
def test_narrow_results_of_a_pipelined_loop_are_stored(kind):
    a, b = np.random.default_rng(0).integers(0, 1 << 16, (2, 128))
    a, b, out = a.astype(np.uint16), b.astype(np.uint8), np.zeros(128, kind)
    common_bits[(1,)](a, b, out, qmill_device="hexagon-sim")
    np.testing.assert_array_equal(out, a & b)
