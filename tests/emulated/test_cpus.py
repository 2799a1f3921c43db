"""`qmill check` on CPUs that this machine is not: under QEMU, and over models of VNNI and AMX."""

import functools
import os
import platform
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from support.build import ROOT
from support.sample import SEED, sampled
from support.tools import missing

HERE = Path(__file__).parent
FORMATS = [path.stem for path in ROOT.glob("src/backend/cpu/kernels/formats/*.c")]

on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 host")

# The formats' kernels for one, two and many tokens, and the other ops.
SAMPLE = "matmul/.*(ragged|extreme|n=[12] small)|q4_k.*skewed|get_rows| 17x|size=(17|64) "


@pytest.fixture(scope="module", params=["sample", pytest.param("all", marks=pytest.mark.slow)])
def extent(request):
    return request.param


@pytest.fixture
def sweep_passes(extent):
    if extent == "sample":
        return functools.partial(assert_sweep_passes, SAMPLE, sampled(FORMATS))
    return functools.partial(assert_sweep_passes, ".", FORMATS)


def tool(name):
    return shutil.which(name) or missing(f"{name} is not installed; 'make test-full' does it")


def build_sweep(folder, extent, *definitions):
    seed = SEED if extent == "sample" else ""
    settings = [
        "-DCMAKE_BUILD_TYPE=Release",
        f"-DQMILL_WERROR={os.environ.get('QMILL_WERROR', '')}",
    ]
    settings += [f"-DQMILL_SAMPLE_SEED={seed}"]
    subprocess.run(["cmake", "-S", HERE, "-B", folder, *settings, *definitions], check=True)
    subprocess.run(["cmake", "--build", folder, "--parallel", str(os.cpu_count())], check=True)
    return folder / "check"


def assert_sweep_passes(cases, formats, command, isa, cap=""):
    """The device's own kernels must all pass, and be those of `isa`."""
    result = subprocess.run(
        [*command, "--best", "--threads", "2", "--timeout", "300", "--filter", cases],
        capture_output=True,
        text=True,
        env={**os.environ, "QMILL_ISA": cap},
    )
    assert result.returncode == 0, result.stdout[-4000:] + result.stderr
    passed = [line for line in result.stdout.splitlines() if line.startswith("ok")]
    levels = {re.search(r"([\w-]+)/", line)[1] for line in passed} - {"user"}
    assert levels == {isa}
    assert len(passed) > 200
    multiplied = set(re.findall(r"/matmul/(\w+)/", "\n".join(passed)))
    assert formats and multiplied >= set(formats)
    assert any("/matmul_id/" in line for line in passed)


@pytest.fixture(scope="module")
def arm_sweep(qmill, extent):
    return build_sweep(
        qmill.build / "aarch64",
        extent,
        "-DCMAKE_SYSTEM_NAME=Linux",
        "-DCMAKE_SYSTEM_PROCESSOR=aarch64",
        f"-DCMAKE_C_COMPILER={tool('aarch64-linux-gnu-gcc')}",
    )


def native_sets():
    """Those that need no model on this CPU."""
    flags = Path("/proc/cpuinfo").read_text().split()
    return [isa for isa in ("avx-vnni", "avx512-vnni") if isa.replace("-", "_") in flags]


@pytest.fixture(scope="module")
def vnni_sweep(qmill, extent):
    unmodelled = ["avx2", "avx512", *native_sets()]
    off = [f"-DQMILL_CAN_BUILD_{isa.upper().replace('-', '_')}=OFF" for isa in unmodelled]
    return build_sweep(qmill.build / "vnni-model", extent, "-DVNNI_MODEL=ON", *off)


@on_x86
@pytest.mark.parametrize(("cpu", "isa"), [("Nehalem", "portable"), ("max", "avx2")])
def test_the_x86_binary_picks_kernels_that_the_cpu_has(qmill, cpu, isa):
    """These also run natively. IQ is left out: QEMU 7 gathers wrongly with indices in ymm4."""
    formats = sampled(name for name in FORMATS if not name.startswith("iq"))
    cases = SAMPLE.replace("matmul/", f"matmul/({'|'.join(formats)})/")
    command = [tool("qemu-x86_64"), "-cpu", cpu, qmill.path, "check"]
    assert_sweep_passes(cases, formats, command, isa)


@pytest.mark.parametrize(
    ("cpu", "isa"),
    [("cortex-a53", "portable"), ("neoverse-n1", "neon-dotprod"), ("max", "neon-i8mm")],
)
def test_the_arm_binary_picks_kernels_that_the_cpu_has(sweep_passes, arm_sweep, cpu, isa):
    sweep_passes([tool("qemu-aarch64"), "-cpu", cpu, arm_sweep], isa)


@on_x86
@pytest.mark.parametrize("isa", ["avx-vnni", "avx512-vnni", "amx"])
def test_the_newer_kernels_pass_natively_or_over_a_model(qmill, sweep_passes, vnni_sweep, isa):
    sweep_passes([qmill.path, "check"] if isa in native_sets() else [vnni_sweep], isa, cap=isa)
