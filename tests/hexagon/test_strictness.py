"""The emulator catches the mistakes that silicon would punish. Each is planted in a skel."""

import subprocess

import pytest
from support.build import ROOT, cmake_setting
from support.tools import missing

DSP = ROOT / "src/backend/hexagon/dsp"
TARGET = ["--target=hexagon-unknown-linux-musl", "-mv73", "-G0", "-fPIC", "-O2", "-ffreestanding"]
LAYOUT = "-Wl,--no-rosegment,-z,max-page-size=4096,-z,norelro,-z,separate-loadable-segments"


@pytest.fixture
def check_with(qmill, tmp_path):
    """Builds a skel in which one file is changed, and returns what a short sweep prints."""
    objects = [*qmill.build.glob("hexagon/shared/*.o"), *qmill.build.glob("hexagon/v73/*.o")]
    if not objects:
        missing("the skel is not built; 'make hexagon' does it")

    def run(file, old, new, layout=LAYOUT, hmx=False):
        source = (DSP / file).read_text()
        assert old in source
        (tmp_path / "changed.c").write_text(source.replace(old, new, 1))
        own = f"backend-hexagon-dsp-{file.replace('/', '-')}.o"
        words = [cmake_setting(qmill.build, "QMILL_HEXAGON_CC"), *TARGET, "-fno-short-enums"]
        words += ["-nostdlibinc", f"-I{ROOT}/src", f"-I{ROOT}/include", "-mllvm=-mno-pairing"]
        words += [tmp_path / "changed.c", *(path for path in objects if path.name != own)]
        words += ["-nostdlib", "-shared", "-fuse-ld=lld", layout]
        words += [f"--ld-path={cmake_setting(qmill.build, 'QMILL_HEXAGON_LD')}"]
        words += [f"-Wl,--gc-sections,--version-script={DSP}/qurt/exports.map"]
        subprocess.run([*words, "-o", tmp_path / "libqmill_v73_skel.so"], check=True)
        variables = {"DSP_LIBRARY_PATH": f"/nowhere;{tmp_path}", "QMILL_HMX": str(int(hmx))}
        command = ["check", "-q", "-p", "^hvx/matmul/q4_0.*ragged", "--variant", "packed"]
        result = qmill.attempt(*command, "--device", "hexagon-sim", env=variables)
        return (result.stdout + result.stderr).decode()

    return run


ENTRY = "(void)handle;"
MISTAKES = {
    "no invalidation": ("server.c", "clean_cache(dsp); /* to see", "/*", "FAIL"),
    "no flush": ("server.c", "clean_cache(dsp); /* to show", "/*", "FAIL"),
    "deep stack": (
        "qurt/skel.c",
        ENTRY,
        "volatile char deep[20000]; deep[scalars & 1] = 1;",
        "error 0x68",
    ),
    "thread-local": ("qurt/skel.c", ENTRY, "static _Thread_local volatile int n; n++;", "thread-l"),
    "unknown import": ("qurt/skel.c", ENTRY, 'int puts(char *); puts("");', "needs 'puts'"),
    "missing import": (
        "qurt/skel.c",
        '#include "backend/hexagon/dsp/qurt/qurt.h"',
        '#define qurt_thread_exit qurt_thread_quit\n#include "backend/hexagon/dsp/qurt/qurt.h"',
        "firmware lacks 'qurt_thread_exit'",
    ),
    "no vote": ("qurt/resources.c", "clock.clock.set = true;", "", "without a vote"),
    "cached VTCM": ("qurt/dma.c", " | QM_DMA_TO_BYPASSES_CACHE", "", "does not bypass"),
    "descriptor of v75": ("qurt/dma.c", "__HEXAGON_ARCH__ >= 75", "1", "another architecture"),
    "no wait": ("qurt/dma.c", "if (age < RING)", "if (0)", "FAIL"),
    "another build": ("server.c", ".version = QM_VERSION", '.version = "0.0"', "another build"),
}


def test_a_skel_with_no_mistake_passes(check_with):
    assert " 0 failed" in check_with("server.c", "the_dsp;", "the_dsp;")


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_is_caught(check_with, name):
    *change, words = MISTAKES[name]
    assert words in check_with(*change)


HMX_MISTAKES = {
    "no power": ("request.hmx_on = true;", "", "without having powered"),
    "no scales": ("qmill_hardware.hmx_load_scales(scales);", "", "fails its self-test"),
    "stale sums": ("qmill_hardware.hmx_clear();", "", "fails its self-test"),
    "wrong range": ("QM_HMX_TILE_BYTES - 1", "QM_HMX_TILE_BYTES", "range of an HMX product"),
}


@pytest.mark.parametrize("name", HMX_MISTAKES)
def test_a_mistake_with_hmx_keeps_the_device_from_opening(check_with, name):
    *change, words = HMX_MISTAKES[name]
    assert words in check_with("qurt/hmx.c", *change, hmx=True)


def test_a_third_segment_is_refused(check_with):
    assert "two loadable segments" in check_with("server.c", "", "", layout="-Wl,-z,norelro")


def test_mappings_that_are_never_undone_run_out(check_with):
    mapped = "    uint8_t *address =\n"
    leak = "for (int i = 0; i < 16; i++) HAP_mmap(NULL, bytes, HAP_READ_WRITE, 0, descriptor, 0);"
    assert "no addresses left" in check_with("qurt/resources.c", mapped, leak + mapped)
