"""A small importance matrix in each format."""

import struct

import numpy as np
from support.raw_gguf import Tensor, build


def seeds(folder):
    sums = np.arange(64, dtype=np.float32).tobytes()
    yield (
        struct.pack("<ii8sii", 1, 8, b"a.weight", 3, 64)
        + sums
        + struct.pack("<ii4s", 1, 4, b"text")
    )
    counts = Tensor("a.weight.counts", 0, (1, 2), struct.pack("<ff", 5, 0))
    yield build([Tensor("a.weight.in_sum2", 0, (32, 2), sums), counts], [])
