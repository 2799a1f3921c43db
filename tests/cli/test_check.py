"""The conformance sweep: that it passes, and that it can fail."""

import json
import os
import re
import subprocess

import pytest
from support.build import ROOT, cmake_setting

FAULTY_ROW = "portable/matmul/q4_0/gemv"


def totals(output):
    last_line = output.splitlines()[-1]
    return tuple(
        map(int, re.fullmatch(r"(\d+) passed, (\d+) failed, (\d+) skipped", last_line).groups())
    )


def kernels(output, verdict):
    return [line.split()[1] for line in output.splitlines() if line.startswith(verdict)]


def test_every_usable_row_is_entered_and_passes(qmill):
    table = json.loads(qmill("devices", "-dev", "cpu", "-o", "json"))[0]["kernels"]
    result = qmill.attempt("check")
    output = result.stdout.decode()
    assert [line for line in output.splitlines() if line.startswith("FAIL")] == []
    assert result.returncode == 0, result.stderr
    assert set(kernels(output, "ok")) == {row["name"] for row in table if not row["unusable"]}
    assert kernels(output, "skip") == [row["name"] for row in table if row["unusable"]]
    assert totals(output) == (len(kernels(output, "ok")), 0, len(kernels(output, "skip")))


def test_options_narrow_the_sweep(qmill):
    output = qmill("check", "-o", "matmul", "-p", "portable.*Q6_K/gemv.*k=256 n=[1-9] small")
    assert kernels(output, "ok") == ["portable/matmul/q6_k/gemv"] * 9
    output = qmill("check", "--best", "-p", "/matmul(/q4_0| )", env={"QMILL_ISA": "portable"})
    assert set(kernels(output, "ok")) == {FAULTY_ROW, "portable/matmul/q4_0/gemm"}
    assert "generic/matmul" in kernels(output, "skip")
    assert qmill("check", "-q", "-o", "add").count("\n") == 1


@pytest.mark.parametrize(
    ("pattern", "endings"),
    [
        ("^portable/matmul/q4_0/stream .*one block", {"gemv"}),
        ("portable/matmul/q4_0/PAN.*one block", {"gemm"}),
        ("portable/matmul/q4_0/(stream|gemm).*one block", {"gemv", "gemm"}),
    ],
)
def test_a_filter_matches_the_former_names_of_gemv_and_gemm(qmill, pattern, endings):
    passed = kernels(qmill("check", "-p", pattern), "ok")
    assert set(passed) == {f"portable/matmul/q4_0/{ending}" for ending in endings}


@pytest.mark.parametrize(
    ("former", "current"),
    [
        ("/stream,/panel", "/gemv,/gemm"),
        ("stream", "gemv"),
        ("q4_k/pan", "q4_k/gemm"),
        ("0/s anel", "0/gemv gemm"),
        ("portable/matmul_id/q6_k/stream", "portable/matmul_id/q6_k/gemv"),
    ],
)
def test_the_skip_list_matches_the_former_names_of_gemv_and_gemm(qmill, former, current):
    def skipped(parts):
        listing = qmill("devices", "-dev", "cpu", "-o", "json", env={"QMILL_SKIP_KERNELS": parts})
        table = json.loads(listing)[0]["kernels"]
        return {kernel["name"] for kernel in table if "skip" in (kernel["unusable"] or "")}

    assert skipped(former) == skipped(current) != set()


def test_a_sweep_of_nothing_is_no_pass(qmill):
    assert "no case matches" in qmill.fails("check", "-o", "add", "-p", "q9_k", code=2)
    assert "regular expression" in qmill.fails("check", "-p", "(", code=2)
    assert "matmul_id" in qmill.fails("check", "-o", "conv", code=2)
    assert "no device 'tpu'" in qmill.fails("check", "--device", "tpu")


@pytest.fixture(scope="module")
def sweep_with_fault(qmill, tmp_path_factory):
    """Sweeps the faulty row and the one after it. Returns the lines of the failures."""
    program = tmp_path_factory.mktemp("faulty") / "faulty_check"
    sources = [ROOT / "tests/cli/faulty_check.c", *(ROOT / "src/cli/check").glob("*.c")]
    sources += [
        ROOT / "src/cli" / name for name in ("args.c", "console.c", "files.c", "machine_report.c")
    ]
    sources += [ROOT / "src/model/quantize/model_files.c"]
    flags = ["-D_GNU_SOURCE", "-Dqm_device_open=open_faulty_device", "-Iinclude", "-Isrc"]
    if sanitizers := cmake_setting(qmill.build, "QMILL_SANITIZE"):
        flags.append(f"-fsanitize={sanitizers}")
    libraries = [qmill.build / "libqmill.a", "-pthread", "-lm"]
    compiler = cmake_setting(qmill.build, "CMAKE_C_COMPILER")
    subprocess.run([compiler, *flags, *sources, *libraries, "-o", program], cwd=ROOT, check=True)

    def sweep(fault):
        rows = f"{FAULTY_ROW}|portable/matmul/q4_1/gemv.*one block"
        timeout = "3" if fault == "hangs" else "30"
        result = subprocess.run(
            [program, fault, "-t", "1", "--timeout", timeout, "-o", "matmul", "-p", rows],
            capture_output=True,
            text=True,
            env={**os.environ, "QMILL_ISA": "portable"},
            timeout=120,
        )
        failures = [line for line in result.stdout.splitlines() if line.startswith("FAIL")]
        assert result.returncode == (1 if failures else 0)
        assert totals(result.stdout)[1] == len(failures)
        assert set(kernels(result.stdout, "FAIL")) <= {FAULTY_ROW}
        assert kernels(result.stdout, "ok")[-1] == "portable/matmul/q4_1/gemv"
        return failures

    return sweep


def test_a_sound_row_passes(sweep_with_fault):
    assert sweep_with_fault("none") == []


@pytest.mark.parametrize(
    ("fault", "complaint"),
    [
        ("inexact", r"small batch \(contiguous\): element 15 of row \d is .*, not "),
        ("writes-nothing", r"element 0 of row 0 is 1.3\d*e\+36"),
        ("packed-differs", r"\(packed\): .* not the same bits"),
        ("writes-between-rows", r"\(strided.*outside the output's rows"),
        ("reads-past-the-end", r"m=16 k=256 n=1 .*: crashed"),
        ("spreads-nan", r"NaN in one token .*row 0 is -?nan"),
        ("hangs", r"m=16 k=256 n=7 .*: hung for 3 s"),
        ("unreachable", r"never entered"),
    ],
)
def test_a_faulty_row_fails_by_name(sweep_with_fault, fault, complaint):
    assert re.search(complaint, sweep_with_fault(fault)[0])
