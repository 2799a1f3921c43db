"""The device hexagon-sim, through the command and the C programs beside this file."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest
from support.build import cmake_setting
from support.logits import mean_kl_divergence, qmill_logits, run_tool
from support.models import Model, nmse
from support.text import english, tokenize
from support.tools import missing

DSP = ["--device", "hexagon-sim"]
SMALL = Model(width=256, ffn_width=256, matrix_type="q8_0")


def describe(qmill, **options):
    return json.loads(qmill.attempt("devices", *DSP, "-o", "json", **options).stdout)[0]


@pytest.fixture(scope="module", autouse=True)
def device(qmill):
    device = describe(qmill)
    return missing(device["error"]) if device["error"] else device


@pytest.mark.parametrize("program", ["test_dsp", "test_dsp_queue"])
def test_the_c_programs_pass(qmill, program):
    assert "PASSED" in run_tool(qmill.build / "tests/hexagon" / program)


def test_the_device_says_what_it_is_and_what_is_missing(qmill, device):
    assert "emulation only" in device["description"] and "HMX" in device["description"]
    assert (device["threads"], device["scratch_bytes"]) == (4, 8 << 20)
    assert "install qemu-user" in describe(qmill, env={"PATH": "/nowhere"})["error"]


# Every type's products for one token and for several, all of Q4_K's, and the other ops.
SAMPLES = [
    ["-p", "matmul/.*(extreme|NaN|n=1 small)|matmul_id/.*n=1 small", "--variant", "packed"],
    ["-p", "^hvx/matmul(_id)?/q4_k .*(m=[0-9]{1,2} )|^generic/.* f16 m=[0-9] "],
    ["-p", "^(scalar/|hvx/[^m]|hvx/mix)"],
]


@pytest.mark.parametrize(
    "sweeps", [SAMPLES, pytest.param([[]], marks=pytest.mark.slow)], ids=["sample", "all"]
)
def test_every_row_is_entered_and_passes(qmill, device, sweeps):
    lines = [line for words in sweeps for line in qmill("check", *DSP, *words).splitlines()]
    entered = {line.split()[1] for line in lines if line.startswith("ok")}
    assert entered == {row["name"] for row in device["kernels"] if not row["unusable"]} - {
        "user/task"
    }
    assert sum(name.startswith("hvx/matmul") for name in entered) == 2 * 25


@pytest.mark.at_odd_seeds
def test_hmx_is_used_only_when_asked_for(qmill, device):
    assert all(row["unusable"] for row in device["kernels"] if row["name"].startswith("hmx/"))
    assert "0 or 1" in describe(qmill, env={"QMILL_HMX": "yes"})["error"]
    cases = "^hmx/.*(extreme|NaN|stages)|^hmx/matmul/q5_0.*(m=2 .* n=129|k=2080)"
    command = ["check", *DSP, "-p", cases, "--variant", "packed"]
    lines = qmill(*command, env={"QMILL_HMX": "1"}).splitlines()
    assert len({line.split()[1] for line in lines if line.startswith("ok    hmx/")}) == 7


def test_a_prompt_on_hmx_gives_nearly_the_same_logits(qmill, tmp_path):
    model, ids = SMALL.write(tmp_path / "model.gguf"), range(1, 68)
    logits = qmill_logits(qmill, model, ids, *DSP, env={"QMILL_HMX": "1"})
    exact = qmill_logits(qmill, model, ids, env={"QMILL_SKIP_KERNELS": "/gemv,/gemm"})
    assert nmse(logits, exact) < nmse(qmill_logits(qmill, model, ids, *DSP), exact) / 4


@pytest.mark.at_odd_seeds
def test_sequences_keep_their_bits_through_forks_and_truncations(qmill):
    assert "PASSED" in run_tool(qmill.build / "tests/test_sequences", "hexagon-sim")


def test_the_example_task_runs_unchanged(qmill):
    examples = qmill.build / "examples"
    on_dsp = run_tool(examples / "staged", "hexagon-sim", examples / "staged-dsp.so")
    assert on_dsp.splitlines()[-1] == run_tool(examples / "staged").splitlines()[-1]


@pytest.mark.parametrize("shape", [SMALL, replace(SMALL, architecture="qwen3moe", experts=4)])
def test_logits_match_the_cpus_and_keep_their_bits(qmill, tmp_path, shape):
    model, ids = shape.write(tmp_path / "model.gguf"), range(1, 12)
    logits = qmill_logits(qmill, model, ids, *DSP)
    assert nmse(logits, qmill_logits(qmill, model, ids)) < 1e-3
    for options in (["-b", 1], ["-b", 5, "-t", 3], ["--scratch", "256K"]):
        assert np.array_equal(qmill_logits(qmill, model, ids, *DSP, *options), logits)


def test_float_weights_run_and_are_reported(qmill, tmp_path):
    model = replace(SMALL, matrix_type="f16").write(tmp_path / "model.gguf")
    command = ["logits", "-m", model, "--ids", "1,2", "--out", tmp_path / "logits", *DSP]
    result = qmill.attempt(*command, "--profile")
    assert result.returncode == 0
    assert re.search(r"f16.*generic/matmul|generic/matmul.*f16", result.stderr.decode())
    assert "f16" in qmill.fails(*command, "--strict")


def test_a_pass_beyond_the_address_space_is_refused(qmill, tmp_path):
    model = replace(SMALL, context=1 << 23).write(tmp_path / "model.gguf")
    assert "32-bit" in qmill.fails("bench", "-m", model, "-p", 1 << 22, "-b", 1 << 22, *DSP)


def test_the_demo_model_answers(qmill, demo_model):
    prompt = ["--raw", "-p", "The capital of France is", "-n", 2, "--temp", 0]
    assert "Paris" in qmill("run", "-m", demo_model("q8_0"), *prompt, *DSP, "--strict")


@pytest.mark.slow
def test_the_demo_model_diverges_little_more_than_on_the_cpu(qmill, demo_model):
    model = demo_model("q4_k_m")
    ids = tokenize(qmill, model, english()[:4000])[:256]
    exact = qmill_logits(qmill, model, ids, env={"QMILL_SKIP_KERNELS": "/gemv,/gemm"})
    on_cpu = mean_kl_divergence(exact, qmill_logits(qmill, model, ids))
    on_dsp = mean_kl_divergence(exact, qmill_logits(qmill, model, ids, *DSP))
    print(f"KL divergence from float activations: CPU {on_cpu:.5f}, DSP {on_dsp:.5f}")
    assert len(ids) == 256 and 0 < on_dsp <= 1.5 * on_cpu


@pytest.mark.parametrize("arch", ["v75", "v79"])
def test_the_skels_of_later_dsps_run_too(qmill, arch):
    if cmake_setting(qmill.build, "QMILL_HEXAGON_DEVICES") != "ON":
        missing("the skels for later DSPs are not built; 'make hexagon' does it")
    header = run_tool("readelf", "-h", qmill.build / f"dsp/libqmill_{arch}_skel.so")
    assert f"Flags: 0x{arch[1:]}" in " ".join(header.split())
    variables = [f"DSP_LIBRARY_PATH={qmill.build}/dsp", f"QMILL_TEST_ARCH={arch}"]
    assert "[  PASSED  ] 1 test" in run_tool(
        "env", *variables, qmill.build / "tests/hexagon/test_dsp", "copies*"
    )
