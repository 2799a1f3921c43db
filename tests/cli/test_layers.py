"""Layers include only downwards, integrations use the public API, and the lowest need no libc."""

import re
import subprocess

import pytest
from support.build import ROOT, cmake_setting

SOURCE = ROOT / "src"
PLUGIN = ROOT / "integrations/ggml"
PACKAGE = ROOT / "integrations/python"
LAYERS = ["base", "format", "gguf", "team", "op", "stage", "plan", "runtime", "backend"]
LAYERS += ["compiler", "api", "model", "cli"]

FREESTANDING = ["team/*.c", "op/*.c", "op/defs/*.c", "stage/*.c"]
FREESTANDING += ["plan/planner.c", "plan/fusion.c", "plan/execute.c"]
FREESTANDING += ["format/format.c", "format/dequantize_float.c", "format/rotation.c"]
FREESTANDING += ["format/lattice_points.c"]


def private_includes(folder):
    """Each file under the folder, with each header that it names in quotes."""
    for path in sorted(folder.rglob("*.[ch]")):
        for header in re.findall(r'^\s*#\s*include\s*"(.*)"', path.read_text(), re.M):
            yield str(path.relative_to(ROOT)), header


def test_every_folder_is_a_layer():
    assert {path.name for path in SOURCE.iterdir()} <= set(LAYERS)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_includes_only_from_those_before_it(layer):
    allowed = LAYERS[: LAYERS.index(layer) + 1]
    includes = private_includes(SOURCE / layer)
    assert [pair for pair in includes if pair[1].split("/")[0] not in allowed] == []


def test_public_headers_include_nothing_private():
    assert list(private_includes(ROOT / "include")) == []


def is_header_only(header):
    """Whether a header declares no function that another file defines."""
    text = (SOURCE / header).read_text()
    return not re.search(r"^(?!static|typedef)\w[^;{}=]*\);", text, re.M)


def test_the_model_layer_uses_only_the_public_api():
    assert not is_header_only("base/pages.h")
    for path, header in private_includes(SOURCE / "model"):
        layer = header.split("/")[0]
        assert layer == "model" or (layer == "base" and is_header_only(header)), (path, header)


def test_every_integration_is_checked():
    assert set((ROOT / "integrations").iterdir()) == {PLUGIN, PACKAGE}


def public_functions():
    headers = "\n".join(path.read_text() for path in ROOT.glob("include/qmill/*.h"))
    return set(re.findall(r"^QM_API [^;(]*?\b(qm_\w+)\(", headers, re.M))


def test_the_plugin_includes_only_public_headers_its_own_and_inline_helpers():
    """It links libqmill statically, so nothing else would stop it from calling what is private."""
    helpers = {"base/common.h", "base/environment.h", "format/half.h"}
    for header in helpers:
        assert is_header_only(header)
        assert not re.search(r'#\s*include\s*"', (SOURCE / header).read_text())
    for path in PLUGIN.rglob("*.[ch]"):
        for header in re.findall(r'^\s*#\s*include\s*["<](.*)[">]', path.read_text(), re.M):
            is_private = ".." in header or (SOURCE / header).exists()
            assert not is_private or header in helpers, (path.name, header)


def test_the_python_package_binds_only_public_functions():
    bound = set()
    for path in PACKAGE.rglob("*.py"):
        text = path.read_text()
        names = re.findall(r"\bdeclare(?:_checked)?\(\s*([^,)]*)", text)
        if path.name != "_library.py":  # which defines the two, and alone holds the libraries
            assert all(re.fullmatch(r'"\w+"', name) for name in names), path.name
            assert not re.search(r"CDLL|cdll|\b_library(\[|\.qm_)|\b_core\b", text), path.name
        bound |= {name.strip('"') for name in names if name.startswith('"')}
    assert "qm_device_open" in bound
    assert bound - public_functions() == set()


def test_the_code_that_a_dsp_runs_needs_no_c_library(qmill):
    compiler = cmake_setting(qmill.build, "CMAKE_C_COMPILER")
    own_headers = subprocess.check_output([compiler, "-print-file-name=include"], text=True)
    flags = ["-std=c11", "-ffreestanding", "-nostdinc", "-isystem", own_headers.strip()]
    flags += ["-Iinclude", "-Isrc", "-Werror=implicit-function-declaration", "-fsyntax-only"]

    def complaints(sources):
        command = [compiler, *flags, *sources]
        return subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stderr

    hosted = SOURCE / "op/reference.c"
    sources = [path for pattern in FREESTANDING for path in SOURCE.glob(pattern) if path != hosted]
    assert complaints(sources) == ""
    assert "stdlib.h" in complaints([hosted])
