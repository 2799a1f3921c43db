"""Random kernels agree with Triton's interpreter, which computes in NumPy: with all passes on, with
all off, and with some.

QMILL_SEEDS=100:400 runs other seeds.
"""

import os
import random
import subprocess
import sys

import numpy as np
import pytest
from support import random_kernels
from support.layers import PASSES

FIRST, END = os.environ.get("QMILL_SEEDS", "0:12").split(":")


@pytest.fixture(scope="module")
def interpreted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("interpreted")
    command = [sys.executable, "-m", "support.random_kernels", folder, FIRST, END]
    subprocess.run(command, check=True, env={**os.environ, "TRITON_INTERPRET": "1"})
    return folder


@pytest.mark.parametrize("seed", range(int(FIRST), int(END)))
def test_a_random_kernel_agrees_with_the_interpreter(seed, interpreted, tmp_path):
    skipped = random.Random(seed).sample(PASSES, 3) if seed % 2 else PASSES
    options = {"qmill_device": "hexagon-sim"} if seed % 3 == 2 else {"qmill_threads": 4}
    expected = list(np.load(interpreted / f"{seed}.npz").values())
    for skip in ("", ",".join(skipped)):
        results = random_kernels.run(tmp_path, seed, qmill_skip=skip, **options)
        for ours, theirs in zip(results, expected, strict=True):
            assert theirs.any()
            np.testing.assert_array_equal(ours, theirs)
