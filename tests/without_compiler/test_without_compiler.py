"""A build with QMILL_COMPILER off, which QMILL_BUILD names, beside the usual one in build/."""

import subprocess

import pytest
from support.build import ROOT, cmake_setting

SCALE = ROOT / "examples/scale.ttir"


@pytest.fixture(autouse=True)
def only_without_the_compiler(qmill):
    if cmake_setting(qmill.build, "QMILL_COMPILER") != "OFF":
        pytest.fail(
            "QMILL_BUILD must name a build without the compiler; see 'make test-sanitizers'"
        )


@pytest.mark.parametrize("command", ["compile", "opt"])
def test_the_commands_name_the_option(qmill, tmp_path, command):
    assert "QMILL_COMPILER" in qmill.fails(command, SCALE, "-o", tmp_path / "out")
    assert not list(tmp_path.iterdir())


def test_the_library_exports_what_it_does_with_the_compiler(qmill):
    def exports(build):
        listing = subprocess.check_output(["nm", "-DP", "--defined-only", build / "libqmill.so"])
        return {line.split()[0] for line in listing.splitlines() if line.startswith(b"qm_")}

    assert exports(qmill.build) == exports(ROOT / "build") >= {b"qm_function_compile"}


def test_a_kernel_from_another_build_runs(qmill, tmp_path):
    kernel = tmp_path / "scale.so"
    subprocess.run([ROOT / "build/qmill", "compile", SCALE, "-o", kernel], check=True)
    output = subprocess.check_output([qmill.build / "examples/launch", kernel], text=True)
    assert output == "5000 of 5000 values are right\n"
