"""Triton's own tools and settings work as its users expect."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest
import torch
import triton
import triton.language as tl
import triton_layers
from qmill import Error
from support.layers import check


def python(code, *arguments, **variables):
    command = [sys.executable, *([] if arguments else ["-c"]), code, *arguments]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)


@triton.autotune(
    [triton.Config({"BLOCK": 64}, num_warps=2), triton.Config({"BLOCK": 1024}, num_stages=4)],
    key=["n"],
    reset_to_zero=["total"],
    restore_value=["x"],
)
@triton.jit
def double_and_sum(x, total, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    doubled = tl.load(x + at, mask=at < n, other=0) * 2
    tl.store(x + at, doubled, mask=at < n)
    tl.atomic_add(total, tl.sum(doubled))


@pytest.mark.parametrize("library, n", [(np, 3001), (torch, 3003)])
def test_autotuning(library, n):
    x, total = library.ones(n, dtype=library.float32), library.zeros(1, dtype=library.float32)
    double_and_sum[lambda meta: (triton.cdiv(n, meta["BLOCK"]),)](x, total=total, n=np.int32(n))
    assert (x == 2).all() and total[0] == 2 * n
    assert len(double_and_sum.configs_timings) == 2


def test_do_bench():
    x = torch.ones(1000)
    assert triton.testing.do_bench(lambda: triton_layers.add(x, x, x, num_warps=8), 1, 5) > 0


def test_profiles_have_kernels_and_loops(on, driver):
    for _ in range(2):
        check("online_softmax", (5, 2501), qmill_profile="loops", **on)
    for kernel in driver.profile_times():
        assert (kernel.name, kernel.launches) == ("online_softmax_kernel", 2)
        runs = [loop.runs for loop in kernel.loops if loop.place.endswith(": for")]
        assert runs == [10, 10]
        assert all(loop.seconds > 0 for loop in kernel.loops if loop.runs > 0)
    assert re.search(r"triton_layers\.py:\d+: reduction", driver.profile_report())


def test_mistakes_in_a_launch_are_named():
    x = np.zeros(8, np.float32)
    with pytest.raises(Error, match="no pass 'fusion'; there are simplify"):
        triton_layers.add(x, x, x, qmill_skip="fusion")
    with pytest.raises(ValueError, match="on the CPU, not meta"):
        triton_layers.add(x, x, torch.zeros(8, device="meta"))
    with pytest.raises(Error, match=r"over 2\^31"):
        triton_layers.add_kernel[(1 << 20, 1 << 20)](x, x, x, 8, 4096)
    with pytest.raises(ValueError, match="read-only"):
        triton_layers.add(x, x, np.frombuffer(bytes(32), np.float32))
    triton_layers.add_kernel[(0,)](x + 1, x, x, 8, 4096)
    assert not x.any()


def test_only_importing_the_back_end_changes_the_driver():
    code = """if True:
        import sys, qmill, triton
        print(triton.runtime.driver._active, "cpu" in triton.backends.backends)
        import qmill.triton
        print(triton.runtime.driver.active.get_current_target().backend, "torch" in sys.modules)
    """
    assert python(code).stdout.split() == ["None", "False", "cpu", "False"]


def test_triton_s_variables(tmp_path):
    code = "import qmill.triton; from support.layers import check; check('add', (10007,))"
    check("add", (10007,))
    dumped = python(code, MLIR_ENABLE_DUMP="add_kernel", QMILL_DUMP_IR=str(tmp_path), PATH="")
    assert dumped.returncode == 0, "the cache has the kernel, so it needs no compiler"
    assert "IR Dump After vectorize" in dumped.stderr
    [lowered] = tmp_path.glob("add_kernel.*-lower.ir")
    assert "qm.loop" in lowered.read_text()
    assert "needs a C compiler" in python(code, TRITON_ALWAYS_COMPILE="1", PATH="").stderr
