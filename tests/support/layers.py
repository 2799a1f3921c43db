"""Each of examples/triton_layers.py as a case: arrays, a launch, and what NumPy makes of them."""

import ctypes
import math
import mmap

import numpy as np
import triton_layers

from support.numpy_decoder import rms_norm, silu, softmax

# Those that can be turned off.
PASSES = ["simplify", "pointers", "fuse", "dot", "maths", "hoist", "tile", "thread", "vectorize"]
PASSES += ["prefetch", "masks", "strides", "nontemporal", "dma", "allocate", "flatten", "transpose"]


def guarded(array):
    """A copy that ends where a page that cannot be touched begins."""
    room = -(-array.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    pages = mmap.mmap(-1, room + mmap.PAGESIZE)
    guard = ctypes.addressof(ctypes.c_char.from_buffer(pages, room))
    assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(guard), mmap.PAGESIZE, 0) == 0
    copy = np.frombuffer(pages, array.dtype, array.size, room - array.nbytes).reshape(array.shape)
    copy[...] = array
    return copy


def normal(*shape, seed=0):
    return guarded(np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32))


def layer_norm(x, gain, bias):
    centred = x - x.mean(-1, keepdims=True)
    return rms_norm(centred, gain) + bias


def rope(x, cos, sin):
    first, second = np.split(x, 2, -1)
    turned = (first + 1j * second) * (cos + 1j * sin)[:, None]
    return np.concatenate([turned.real, turned.imag], -1)


def attention(q, k, v):
    return softmax(q @ k.transpose(0, 2, 1) / math.sqrt(q.shape[-1])) @ v


def dequantize_multiply(codes, scales, x):
    weights = (np.concatenate([codes % 16, codes // 16], -1) - 8) * scales[..., None]
    return weights.reshape(len(codes), -1) @ x


REFERENCES = {
    "add": np.add,
    "sum_into": lambda x: x.sum(keepdims=True),
    "gelu": lambda x: x / 2 * (1 + np.vectorize(math.erf)(x / math.sqrt(2))),
    "silu": silu,
    "softmax": softmax,
    "online_softmax": softmax,
    "rms_norm": rms_norm,
    "layer_norm": layer_norm,
    "rope": rope,
    "matmul": np.matmul,
    "attention": attention,
    "dequantize_multiply": dequantize_multiply,
}


def operands(name, *sizes):
    if name == "dequantize_multiply":
        rows, groups = sizes
        codes = np.random.default_rng(0).integers(0, 256, (rows, groups, 32), np.uint8)
        return [guarded(codes), guarded(normal(*sizes).astype(np.float16)), normal(groups * 64)]
    angles = (sizes[0], sizes[-1] // 2)
    shapes = {
        "add": [sizes] * 2,
        "rms_norm": [sizes, sizes[1:]],
        "layer_norm": [sizes, sizes[1:], sizes[1:]],
        "rope": [sizes, angles, angles],
        "matmul": [sizes[:2], sizes[1:]],
        "attention": [sizes] * 3,
    }
    return [normal(*shape, seed=i) for i, shape in enumerate(shapes.get(name, [sizes]))]


def check(name, sizes, in_place=False, **options):
    """Compares a kernel with NumPy in double precision, and returns Triton's compiled kernel."""
    inputs = operands(name, *sizes)
    expected = REFERENCES[name](*(array.astype(np.float64) for array in inputs))
    blank = 0 if name == "sum_into" else np.nan
    out = inputs[0] if in_place else guarded(np.full(expected.shape, blank, np.float32))
    compiled = getattr(triton_layers, name)(*inputs, out, **options)
    np.testing.assert_allclose(out, expected, rtol=2e-5, atol=2e-6 * np.abs(expected).max())
    return compiled
