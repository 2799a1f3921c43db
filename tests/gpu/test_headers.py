"""The drivers are built on their own few declarations. The vendors' headers must agree."""

import sysconfig
from pathlib import Path

import pytest
from support.build import ROOT
from support.logits import run_tool

DRIVERS = ROOT / "src/backend/gpu/drivers"
SOURCES = [path for path in sorted(DRIVERS.glob("*.c")) if path.stem not in ("absent", "library")]
CUDA_HEADERS = [
    "/usr/local/cuda/include",
    Path(sysconfig.get_path("purelib")) / "nvidia/cu13/include",
]


def machine_code(source, *options):
    includes = [f"-I{ROOT / 'src'}", f"-I{ROOT / 'include'}"]
    command = ["clang-19", "-std=c11", "-D_GNU_SOURCE", "-O1", "-Wall", "-Werror", *includes]
    return run_tool(*command, *options, "-S", source, "-o", "-")


@pytest.mark.parametrize("source", SOURCES, ids=lambda path: path.stem)
def test_the_vendors_headers_give_the_same_machine_code(source):
    vendors = ["-DQM_VENDOR_HEADERS", "-D__HIP_PLATFORM_AMD__"]
    vendors += [f"-isystem{folder}" for folder in CUDA_HEADERS]
    assert machine_code(source, *vendors) == machine_code(source)
