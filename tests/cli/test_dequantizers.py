"""Every dequantizer against an independent one, bit for bit, on arbitrary blocks."""

import gguf
import numpy as np
import pytest
from support.raw_gguf import Tensor, build, u32_entry, write

BLOCKS = 1001
TYPES = ["F32", "F16", "BF16", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "MXFP4"]
TYPES += ["Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K", "IQ4_NL", "IQ4_XS", "TQ2_0", "TQ1_0", "NVFP4"]
TYPES += ["IQ1_S", "IQ1_M", "IQ2_XXS", "IQ2_XS", "IQ2_S", "IQ3_XXS", "IQ3_S"]

SIGNS = np.float32([1 if sign == "+" else -1 for sign in "+-+-++-+--+-++-+--+-+--+-++-+--+"])
TQ3 = [-1.996684, -1.291398, -0.740341, -0.247508, 0.230106, 0.725222, 1.277503, 1.988943]
TQ4_UPPER = [0.128395, 0.388048, 0.656759, 0.942340, 1.256231, 1.618046, 2.069017, 2.732590]
TQ4 = [-level for level in reversed(TQ4_UPPER)] + TQ4_UPPER


def random_blocks(block_bytes):
    blocks = np.random.default_rng(block_bytes).integers(0, 256, (BLOCKS, block_bytes), np.uint8)
    blocks[0] = 0
    return blocks


def check_decoding(qmill, folder, type_id, blocks, expected):
    tensor = Tensor("t", type_id, (expected.size,), blocks.tobytes())
    path = write(folder, build([tensor], [u32_entry("general.alignment", 1)], alignment=1))
    decoded = np.frombuffer(qmill.attempt("inspect", path, "--dump", "t").stdout, np.float32)
    expected = expected.ravel()
    numbers = ~np.isnan(expected)
    np.testing.assert_array_equal(~np.isnan(decoded), numbers)
    np.testing.assert_array_equal(decoded[numbers].view("u4"), expected[numbers].view("u4"))


@pytest.mark.parametrize("name", TYPES)
def test_decoding_matches_the_gguf_package(qmill, tmp_path, name):
    kind = gguf.GGMLQuantizationType[name]
    blocks = random_blocks(gguf.GGML_QUANT_SIZES[kind][1])
    with np.errstate(all="ignore"):
        expected = gguf.dequantize(blocks, kind)
    check_decoding(qmill, tmp_path, kind, blocks, expected)


def test_every_half_widens_exactly(qmill, tmp_path):
    halves = np.arange(65536, dtype=np.uint16).view(np.float16)
    check_decoding(qmill, tmp_path, 1, halves, halves.astype(np.float32))


def decode_turbo(blocks, width, levels):
    bits = np.unpackbits(blocks[:, 4:], axis=1, bitorder="little").reshape(-1, 32, width)
    scales = blocks[:, :4].copy().view(np.float16).astype(np.float32)
    values = np.float32(levels)[bits @ (1 << np.arange(width))] * scales.repeat(16, axis=1)
    for distance in (1, 2, 4, 8, 16):
        pairs = values.reshape(-1, 2, distance)
        values = np.stack([pairs[:, 0] + pairs[:, 1], pairs[:, 0] - pairs[:, 1]], axis=1)
    return values.reshape(-1, 32) * (np.float32(32**-0.5) * SIGNS)


@pytest.mark.parametrize(("type_id", "width", "levels"), [(45, 3, TQ3), (46, 4, TQ4)])
def test_turboquant_decoding_matches_its_definition(qmill, tmp_path, type_id, width, levels):
    blocks = random_blocks(4 + 4 * width)
    with np.errstate(all="ignore"):
        expected = decode_turbo(blocks, width, levels)
    check_decoding(qmill, tmp_path, type_id, blocks, expected)
