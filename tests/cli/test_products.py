"""The reference and the kernels against NumPy, on weights that the `gguf` package decodes."""

import ctypes as c
import subprocess

import gguf
import numpy as np
import pytest
from support.build import cmake_setting
from support.models import Model, nmse, read_tensors

TYPES = ["F32", "F16", "BF16", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "MXFP4"]
TYPES += ["Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K", "IQ4_NL", "IQ4_XS"]
MATMUL, MATMUL_ID = 0, 1


class Product(c.Structure):
    _fields_ = [("size", c.c_size_t), ("type", c.c_uint32)]
    _fields_ += [(name, c.c_void_p) for name in ("weights", "x", "out")]
    _fields_ += [(name, c.c_size_t) for name in ("rows", "depth", "tokens")]


class Tensor(c.Structure):
    _fields_ = [("buffer", c.c_void_p), ("offset", c.c_uint64), ("type", c.c_uint32)]
    _fields_ += [("shape", c.c_uint64 * 4), ("stride", c.c_uint64 * 4)]


class Op(c.Structure):
    _fields_ = [("size", c.c_size_t), ("kind", c.c_uint32), ("out", c.POINTER(Tensor))]
    _fields_ += [("inputs", c.POINTER(Tensor) * 6)]


@pytest.fixture(scope="module")
def call(qmill):
    """Calls a function of libqmill that must succeed."""
    if cmake_setting(qmill.build, "QMILL_SANITIZE"):
        pytest.skip("Python cannot load a sanitized library")
    library = c.CDLL(qmill.build / "libqmill.so")
    library.qm_last_error.restype = c.c_char_p

    def checked(name, *arguments, returns_status=True):
        status = getattr(library, name)(*arguments)
        assert not returns_status or status == 0, library.qm_last_error()

    return checked


def uniform(*shape):
    return np.random.default_rng(shape).uniform(-1, 1, shape).astype(np.float32)


def address(array):
    return c.c_void_p(array.ctypes.data)


def encode(call, type_id, values, block_size, block_bytes):
    blocks = np.empty((len(values), values.shape[1] // block_size * block_bytes), np.uint8)
    call("qm_encode_row", type_id, address(values), c.c_size_t(values.size), address(blocks))
    return blocks


def check_products(call, type_id, blocks, weights):
    rows, depth = weights.shape
    weights = weights.astype(np.float64)
    for tokens in (1, 33):
        x = uniform(tokens, depth)
        out = np.empty((tokens, rows), np.float32)
        memory = map(address, (blocks, x, out))
        product = Product(c.sizeof(Product), type_id, *memory, rows, depth, tokens)
        call("qm_matmul_reference", c.byref(product))
        np.testing.assert_allclose(out, x @ weights.T, rtol=1e-7, atol=1e-10)
        out[:] = np.nan
        call("qm_matmul", None, c.byref(product))
        assert nmse(out, x @ weights.T) < 2e-4


@pytest.mark.parametrize("name", TYPES)
def test_products_agree_with_numpy(call, name):
    kind = gguf.GGMLQuantizationType[name]
    blocks = encode(call, int(kind), uniform(1027, 512), *gguf.GGML_QUANT_SIZES[kind])
    check_products(call, int(kind), blocks, gguf.dequantize(blocks, kind))


@pytest.mark.parametrize(("type_id", "block_bytes"), [(45, 16), (46, 20)], ids=["TQ3", "TQ4"])
def test_rotating_activations_equals_decoding_turboquant(call, type_id, block_bytes):
    """The `gguf` package lacks these types. test_dequantizers.py checks their dequantizer."""
    weights = uniform(1027, 512)
    blocks = encode(call, type_id, weights, 32, block_bytes)
    call("qm_decode_row", type_id, address(blocks), c.c_size_t(weights.size), address(weights))
    check_products(call, type_id, blocks, weights)


def run_op(call, kind, out, *inputs):
    """Runs an op on NumPy arrays, which may be views."""
    device = c.c_void_p()
    call("qm_device_open", None, None, c.byref(device))
    tensors = []
    for array in (out, *inputs):
        buffer = c.c_void_p()
        span = array.itemsize + int(np.dot(np.subtract(array.shape, 1), array.strides))
        call("qm_buffer_wrap", device, address(array), c.c_size_t(span), c.byref(buffer))
        padding = (1,) * (4 - array.ndim)
        type_id = gguf.GGMLQuantizationType["I32" if array.dtype == np.int32 else "F32"]
        shape, strides = array.shape[::-1] + padding, array.strides[::-1] + padding
        tensors.append(Tensor(buffer, 0, type_id, shape, strides))
    out_pointer, *input_pointers = map(c.pointer, tensors)
    op = Op(c.sizeof(Op), kind, out_pointer, tuple(input_pointers))
    call("qm_op_run", device, c.byref(op))
    for tensor in tensors:
        call("qm_buffer_release", c.c_void_p(tensor.buffer), returns_status=False)
    call("qm_device_close", device, returns_status=False)
    return out


def test_consecutive_slices_share_weights(call):
    weights = uniform(2, 3, 10, 70)[:, :, ::2, :67]
    x = uniform(4, 9, 6, 67).transpose(0, 2, 1, 3)
    out = run_op(call, MATMUL, np.empty((4, 6, 9, 5), np.float32), weights, x)
    assert nmse(out, x @ weights.repeat(2, 0).repeat(2, 1).swapaxes(2, 3)) < 1e-12


def test_the_inputs_of_experts_wrap_around(call):
    experts, x = uniform(7, 5, 67), uniform(30, 2, 67)
    ids = np.random.default_rng(1).integers(0, 7, (30, 7), np.int32)[:, :4]
    out = run_op(call, MATMUL_ID, np.empty((30, 4, 5), np.float32), experts, x, ids)
    assert nmse(out, np.einsum("tumk,tuk->tum", experts[ids], x[:, [0, 1, 0, 1]])) < 1e-12


def test_the_matvec_example_multiplies_and_prints_its_tiling(qmill, tmp_path):
    path, tensor = tmp_path / "q4_k.gguf", "blk.0.ffn_up.weight"
    qmill("quantize", Model(layers=1, width=512).write(tmp_path / "f32.gguf"), path, "q4_k_m")
    command = [qmill.build / "examples/matvec", path, tensor]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    printed = {line[:16].strip(): line[16:] for line in lines}
    assert float(printed["y[0]"]) == pytest.approx(read_tensors(path)[tensor][0].sum(), abs=1e-3)
    assert "/q4_k/" in printed["kernel"]
    assert printed["blocks per row"] == "2"
    assert int(printed["operations"]) == 2 * 128 * 512
    assert int(printed["bytes"]) == 128 * 2 * 144 + 4 * (512 + 128)
    assert {"tile", "working set", "intensity"} <= printed.keys()

    refusal = subprocess.run([*command[:2], "absent"], capture_output=True, text=True)
    assert refusal.returncode == 1 and "no such tensor" in refusal.stderr
