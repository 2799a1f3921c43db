"""A command line of llama.cpp means the same with the plugin as without."""

import os
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support.logits import run_tool
from support.plugin import DENSE, SUMMARY, logits_of
from support.usage import measured

MODEL = replace(DENSE, matrix_type="q4_0")

# With each, the share of the weights that is packed.
FLAGS = {
    "-ngl 0": 100,
    "-dev none": 100,
    "--no-kv-offload --no-op-offload --no-host": 100,
    "--no-mmap": 100,
    "--direct-io": 100,
    "--mlock": 0,
    "--check-tensors": 100,
    "-ot ffn=CPU --cpu-moe": 100,
    "--no-repack": 0,
    "-t 1": 100,
    "-t 3 -tb 1 -ub 7": 100,
    "--numa distribute": 100,
}


def test_no_flag_for_memory_or_threads_changes_the_bits(with_qmill, llama_cpp, tmp_path):
    model = MODEL.write(tmp_path / "model.gguf")
    wanted, _ = logits_of(with_qmill, llama_cpp, model, "-ctv", "q8_0")
    for flags, packed in FLAGS.items():
        logits, printed = logits_of(with_qmill, llama_cpp, model, "-ctv", "q8_0", *flags.split())
        assert SUMMARY.search(printed).groups() == ("15", "15", str(packed), "2"), flags
        assert np.array_equal(logits, wanted), flags


def test_each_model_is_summed_up_and_plain_attention_is_named(with_qmill, llama_cpp, tmp_path):
    models = [replace(MODEL, layers=n).write(tmp_path / f"{n}.gguf") for n in (1, 2)]
    command = [llama_cpp / "llama-bench", "-m", ",".join(map(str, models)), "-p", 16, "-ub", 8]
    printed = run_tool(*with_qmill, *command, "-n", 2, "-r", 1, "-fa", 0)
    assert re.findall(r"qmill: took (\d+)", printed) == ["8", "15"]
    assert printed.count("only with -fa on") == 1


def test_a_list_of_devices_shows_no_new_one(with_qmill, llama_cpp):
    printed = run_tool(*with_qmill, llama_cpp / "llama-server", "--list-devices")
    assert "Available devices" in printed and "QMILL:" not in printed


def test_the_context_is_fitted_to_the_memory_as_without(with_qmill, llama_cpp, tmp_path):
    """The weights take 4 MiB, which is the cache of some thousand tokens."""
    model = replace(MODEL, ffn_width=4096, context=1 << 24, kv_heads=MODEL.heads)
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 20
    command = [llama_cpp / "llama-fit-params", "-m", model.write(tmp_path / "model.gguf")]
    command += ["--fit-target", memory - 200]
    stock = re.search(r"^-c (\d+)", run_tool(*command, "--no-repack"), re.M)
    ours = re.search(r"^-c (\d+)", run_tool(*with_qmill, *command), re.M)
    assert 4096 < int(stock[1]) < 1 << 20 and abs(int(ours[1]) - int(stock[1])) <= 256


def test_the_cpu_mask_binds_the_threads_that_compute(with_qmill, llama_cpp, tmp_path):
    cpu = max(os.sched_getaffinity(0))
    command = [*with_qmill, llama_cpp / "llama-completion", "-m", MODEL.write(tmp_path / "m.gguf")]
    command += ["-p", "a", "--ignore-eos", "-no-cnv", "-t", 2, "--cpu-mask", hex(1 << cpu)]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*map(str, command), "--context-shift"], **pipes) as tool:
        try:
            assert len(tool.stdout.read(20)) == 20
            threads = [int(path.name) for path in Path(f"/proc/{tool.pid}/task").iterdir()]
            bound = [thread for thread in threads if os.sched_getaffinity(thread) == {cpu}]
        finally:
            tool.kill()
    assert tool.pid in bound and len(bound) >= 2


def test_packed_weights_are_held_once(with_qmill, llama_cpp, demo_model):
    model = demo_model("q8_0")
    bench = [llama_cpp / "llama-bench", "-m", model, "-p", 0, "-n", 1, "-r", 1]
    stock, stock_peak, _ = measured(*bench)
    ours, our_peak, _ = measured(*with_qmill, *bench)
    assert stock.returncode == ours.returncode == 0 and int(SUMMARY.search(ours.stderr)[3]) > 75
    assert our_peak < stock_peak + model.stat().st_size / 4


@pytest.mark.parametrize(
    "wrapper",
    [
        ["nice"],
        ["sh", "-c", '"$@"; exit', "sh"],
        [sys.executable, "-c", "import subprocess, sys; subprocess.run(sys.argv[1:])"],
    ],
    ids=["nice", "shell", "python"],
)
def test_any_program_that_ends_in_llama_cpp_gets_it(with_qmill, llama_cpp, tmp_path, wrapper):
    _, printed = logits_of(with_qmill + wrapper, llama_cpp, MODEL.write(tmp_path / "model.gguf"))
    assert SUMMARY.search(printed) and "never used" not in printed
