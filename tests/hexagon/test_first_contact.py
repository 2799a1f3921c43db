"""What the owner of a Snapdragon meets first: the causes of failures, the report and the script."""

import os
import shutil
import subprocess

import pytest
from support.build import ROOT


@pytest.fixture
def refused(qmill):
    def open_device(step, architecture="8c73", program=qmill.path):
        variables = {"LD_LIBRARY_PATH": str(qmill.build / "tests/hexagon")}
        variables |= {"REFUSED_STEP": step, "DSP_ARCHITECTURE": architecture}
        command = [program, "devices", "--device", "hexagon"]
        result = subprocess.run(command, env=variables, capture_output=True, text=True)
        assert result.returncode == 1
        return result

    return open_device


def test_a_missing_library_is_named(qmill):
    assert "libcdsprpc.so is not installed" in qmill.fails("devices", "--device", "hexagon")


@pytest.mark.parametrize(
    ("step", "words"),
    [
        ("query", "(error 0x3b): this user needs to read and write /dev/fastrpc-cdsp"),
        ("unsigned", "no unsigned process"),
        ("open", "cannot start a process on the DSP (error 0x3b)"),
        ("load", "cannot load libqmill_v73_skel.so: FastRPC's log"),
    ],
)
def test_each_refusal_names_its_cause(refused, step, words):
    assert words in refused(step).stderr


def test_the_skel_is_chosen_by_architecture_and_found_beside_the_command(qmill, refused, tmp_path):
    assert "v69, and qmill needs v73" in refused("load", "8c69").stderr
    program = shutil.copy(qmill.path, tmp_path)
    assert "cannot find libqmill_v79_skel.so" in refused("load", "8c81", program).stderr
    (tmp_path / "dsp").mkdir()
    (tmp_path / "dsp/libqmill_v75_skel.so").touch()
    assert refused("load", "8c75", program).stdout.splitlines() == [
        "file:///libqmill_v75_skel.so?qmill_skel_handle_invoke&_modver=1.0&_dom=cdsp",
        f"{tmp_path}/dsp;",
    ]


def test_a_report_is_written_whether_or_not_the_sweep_passes(qmill, tmp_path):
    report = tmp_path / "report"
    printed = qmill("check", "--device", "hexagon-sim", "-o", "route", "--report", report)
    assert printed == report.read_text() and "Hexagon v73" in printed and " 0 failed" in printed
    assert qmill.attempt("check", "--device", "hexagon", "--report", report).returncode == 1
    assert "/dev/fastrpc-cdsp: " in report.read_text() and "libcdsprpc.so" in report.read_text()


# These stand for a device whose files are in the folder that DEVICE names.
SSH = '#!/bin/sh\ncd "$DEVICE" && exec sh -c "$3"\n'
ADB = """#!/bin/bash
set -- "${@//\\/data\\/local\\/tmp/$DEVICE}"
case $1 in shell) exec sh -c "$2" ;; push) cp "$3" "$4" ;; pull) cp "$2" "$3" ;; esac
"""


@pytest.mark.parametrize("device", ["adb", "board"])
def test_the_script_runs_any_command_on_a_device(qmill, tmp_path, device):
    for name, text in {"ssh": SSH, "adb": ADB}.items():
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o700)
    (tmp_path / "device").mkdir()
    variables = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    variables["DEVICE"] = str(tmp_path / "device")

    def run(*words):
        command = [ROOT / "scripts/on-device", qmill.build, device, *words]
        return subprocess.run(command, env=variables, capture_output=True, text=True, timeout=60)

    assert run("check", "--device", "hexagon", "--report", tmp_path / "my report").returncode == 1
    assert "libcdsprpc.so" in (tmp_path / "my report").read_text()
    assert list((tmp_path / "device").rglob("dsp/libqmill_v73_skel.so"))
    (tmp_path / "it's $(x).gguf").write_text("<html>")
    assert "./it's $(x).gguf" in run("inspect", tmp_path / "it's $(x).gguf").stderr
