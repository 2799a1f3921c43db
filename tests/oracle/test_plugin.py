"""libggml-qmill inside unmodified builds of llama.cpp."""

import os
import re
import subprocess
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import gguf
import numpy as np
import pytest
from support.architectures import CASES, make
from support.llama_server import serving
from support.logits import perplexity_in, run_tool
from support.models import finish, nmse
from support.plugin import DENSE, SUMMARY, counts_in, logits_of, write_gemma3
from support.random_checkpoints import save
from support.tools import missing
from support.writes import writes_to_stderr


@pytest.fixture
def plugin_environment(qmill):
    return {**os.environ, "GGML_BACKEND_PATH": str(qmill.build / "libggml-qmill.so")}


def write_lora(path, model):
    writer = gguf.GGUFWriter(path, model.architecture)
    writer.add_type("adapter")
    writer.add_string("adapter.type", "lora")
    writer.add_float32("adapter.lora.alpha", 4)
    random = np.random.default_rng(2)
    for name in ("blk.0.attn_q.weight", "blk.1.ffn_down.weight"):
        writer.add_tensor(f"{name}.lora_a", random.normal(0, 0.1, (4, 256)).astype(np.float32))
        writer.add_tensor(f"{name}.lora_b", random.normal(0, 0.3, (256, 4)).astype(np.float32))
    finish(writer)
    return path


@pytest.mark.parametrize(
    "write",
    [
        DENSE.write,
        replace(DENSE, architecture="qwen3moe", experts=4, experts_used=4).write,
        write_gemma3,
    ],
    ids=["dense", "experts", "gemma3"],
)
@pytest.mark.parametrize(("kind", "tolerance"), [("f32", 1e-5), ("q4_k", 2e-3)])
def test_models_agree_with_stock_in_one_split(
    with_qmill, llama_cpp, tmp_path, write, kind, tolerance
):
    model = tmp_path / "model.gguf"
    run_tool(llama_cpp / "llama-quantize", write(tmp_path / "source.gguf"), model, kind)
    wanted, _ = logits_of([], llama_cpp, model, "-fa", "off")
    logits, printed = logits_of(with_qmill, llama_cpp, model, "-v")
    assert nmse(logits, wanted) < tolerance
    taken, matrices, packed, attentions = map(int, SUMMARY.search(printed).groups())
    assert taken == matrices > 10 and packed > 90 and attentions > 0
    assert set(re.findall(r"graph splits = (\d+)", printed)) == {"1"}


def test_what_qmill_lacks_is_left_to_ggml_and_listed(with_qmill, llama_cpp, tmp_path):
    model = tmp_path / "model.gguf"
    source = DENSE.write(tmp_path / "source.gguf")
    run_tool(llama_cpp / "llama-quantize", "--tensor-type", "ffn_up=q1_0", source, model, "q8_0")
    wanted, _ = logits_of([], llama_cpp, model)
    logits, printed = logits_of(with_qmill, llama_cpp, model)
    assert nmse(logits, wanted) < 2e-3
    assert SUMMARY.search(printed).groups()[:2] == ("13", "15")
    assert re.search(r"left to ggml: MUL_MAT of blk.1.ffn_up.weight: .*q1_0", printed)


def test_weights_that_may_not_be_packed_are_read_in_place(qmill, with_qmill, llama_cpp, tmp_path):
    model = replace(DENSE, matrix_type="q4_0").write(tmp_path / "model.gguf")
    packed, _ = logits_of(with_qmill, llama_cpp, model)
    in_place, printed = logits_of([qmill.path, "exec", "--no-repack", "--"], llama_cpp, model)
    assert SUMMARY.search(printed).groups()[:3] == ("15", "15", "0")
    assert np.array_equal(in_place, packed)


def test_a_lora_adapter_still_works(with_qmill, llama_cpp, tmp_path):
    model = DENSE.write(tmp_path / "model.gguf")
    lora = ["--lora", write_lora(tmp_path / "lora.gguf", DENSE), "-fa", "off"]
    wanted, _ = logits_of([], llama_cpp, model, *lora)
    assert nmse(logits_of([], llama_cpp, model)[0], wanted) > 1e-2
    logits, printed = logits_of(with_qmill, llama_cpp, model, *lora)
    assert SUMMARY.search(printed) and nmse(logits, wanted) < 1e-5


@pytest.mark.parametrize("name", CASES)
def test_each_architecture_is_taken_and_agrees(with_qmill, llama_cpp, quantize, tmp_path, name):
    save(make(name), tmp_path)
    model, exact = quantize(tmp_path), ["-ctk", "f32", "-ctv", "f32", "-fa", "on"]
    wanted, _ = logits_of([], llama_cpp, model, *exact)
    logits, printed = logits_of(with_qmill, llama_cpp, model, *exact)
    assert nmse(logits, wanted) < 1e-4
    counts = counts_in(printed)
    assert {"MUL_MAT", "FLASH_ATTN_EXT", "RMS_NORM", "SET_ROWS", "GLU"} <= set(counts)
    for op in ("FLASH_ATTN_EXT", "RMS_NORM", "SET_ROWS", "GLU", "SSM_CONV", "GATED_DELTA_NET"):
        assert counts.get(op, (0, 0))[1] == 0, op


def test_a_q8_0_cache_is_taken_and_its_rotations_are_not_weights(with_qmill, llama_cpp, tmp_path):
    model = DENSE.write(tmp_path / "model.gguf")
    cache = ["-ctk", "q8_0", "-ctv", "q8_0", "-fa", "on"]
    wanted, _ = logits_of([], llama_cpp, model, *cache)
    logits, printed = logits_of(with_qmill, llama_cpp, model, *cache)
    assert SUMMARY.search(printed).groups() == ("15", "15", "100", "2")
    assert nmse(logits, wanted) < 1e-3


def test_a_cache_that_goes_back_to_ggml_is_reported_once(qmill, llama_cpp, tmp_path):
    model = DENSE.write(tmp_path / "model.gguf")
    cache = ["-ctk", "q4_0", "-ctv", "q4_0", "-fa", "on", "-ub", 8]
    wanted, _ = logits_of([], llama_cpp, model, *cache)
    logits, printed = logits_of([qmill.path, "exec", "--"], llama_cpp, model, *cache)
    assert len(re.findall(r"left to ggml: FLASH_ATTN_EXT .*not q4_0", printed)) == 1
    assert SUMMARY.search(printed)[4] == "0" and nmse(logits, wanted) < 1e-2


def test_the_hosts_log_cannot_cut_into_a_message(qmill, llama_cpp, tmp_path):
    model = DENSE.write(tmp_path / "model.gguf")
    bench = [llama_cpp / "llama-bench", "-m", model, "-p", 8, "-n", 0, "-r", 1, "-fa", 0]
    writes = writes_to_stderr(qmill.path, "exec", "--verbose", "--", *bench)
    messages = [text for text in writes if text.startswith("qmill: ")]
    assert {"left", "took", "MUL_MAT:"} <= {text.split()[1] for text in messages}
    assert all(text.endswith("\n") for text in messages)


def test_the_device_can_still_be_named(with_qmill, llama_cpp, tmp_path):
    model = write_gemma3(tmp_path / "model.gguf")
    wanted, printed = logits_of(with_qmill, llama_cpp, model, "-v")
    assert "using device QMILL" not in printed
    logits, printed = logits_of(with_qmill, llama_cpp, model, "-v", "-dev", "QMILL")
    assert "using device QMILL" in printed and np.array_equal(logits, wanted)
    assert set(re.findall(r"graph splits = (\d+)", printed)) == {"1"}


@pytest.mark.at_even_seeds
def test_perplexity_is_within_half_a_percent_of_stock(with_qmill, llama_cpp, stock_perplexity):
    arguments, wanted = stock_perplexity
    printed = run_tool(*with_qmill, llama_cpp / "llama-perplexity", *arguments, "--no-escape")
    perplexity = perplexity_in(printed)
    print(f"perplexity: with the plugin {perplexity:.4f}, stock {wanted:.4f}")
    assert SUMMARY.search(printed) and perplexity == pytest.approx(wanted, rel=0.005)


def test_a_host_with_another_abi_is_declined_and_carries_on(
    with_qmill, plugin_environment, tmp_path
):
    folder = os.environ.get("QMILL_LLAMA_CPP_OLD") or missing("QMILL_LLAMA_CPP_OLD is not set")
    model = DENSE.write(tmp_path / "model.gguf")
    bench = [Path(folder) / "llama-bench", "-m", model, "-p", "8", "-n", "2", "-r", "1"]
    direct = subprocess.run(
        bench, env=plugin_environment, capture_output=True, text=True, check=True
    )
    for printed in (direct.stdout + direct.stderr, run_tool(*with_qmill, *bench)):
        assert "-DQMILL_GGML_SOURCE" in printed and "tg2" in printed
        assert not SUMMARY.search(printed)


IN_PYTHON = """
import sys, llama_cpp, numpy
model = llama_cpp.Llama(sys.argv[1], flash_attn=True, logits_all=True, n_ctx=256)
model.eval(list(range(1, 40)))
numpy.save(sys.argv[2], model.scores[:39])
"""


def test_llama_cpp_python_agrees_with_stock(with_qmill, tmp_path):
    python = os.environ.get("QMILL_LLAMA_CPP_PYTHON")
    if not python:
        pytest.skip("QMILL_LLAMA_CPP_PYTHON is not set")
    model = replace(DENSE, matrix_type="q4_0").write(tmp_path / "model.gguf")
    run_tool(python, "-c", IN_PYTHON, model, tmp_path / "stock.npy")
    printed = run_tool(*with_qmill, python, "-c", IN_PYTHON, model, tmp_path / "ours.npy")
    assert SUMMARY.search(printed).groups() == ("15", "15", "100", "2")
    assert nmse(np.load(tmp_path / "ours.npy"), np.load(tmp_path / "stock.npy")) < 2e-3


def built_tool(folder, name):
    if not (folder / name).exists():
        pytest.skip(f"{folder} has no {name}")
    return folder / name


OPS = (
    "MUL_MAT MUL_MAT_ID FLASH_ATTN_EXT GATED_DELTA_NET SSM_CONV RMS_NORM ROPE ADD ADD_ID MUL SCALE"
)
OPS += " GET_ROWS SET_ROWS CPY CONT SILU GELU SIGMOID SOFTPLUS SWIGLU GEGLU SWIGLU_OAI"


@pytest.mark.parametrize("op", OPS.split())
def test_backend_ops_passes(llama_cpp_tq, plugin_environment, op):
    command = [built_tool(llama_cpp_tq, "test-backend-ops"), "-b", "QMILL", "-o", op]
    if op == "FLASH_ATTN_EXT":  # the cases with a mask have random biases in it
        command += ["-p", "mask=0.*max_bias=0.000000"]
    environment = {**plugin_environment, "QMILL_VERBOSE": "1"}
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, re.findall(r".*FAIL.*", result.stdout)
    passed, run = map(int, re.search(r"(\d+)/(\d+) tests passed", result.stdout).groups())
    taken = sum(taken for taken, _ in counts_in(result.stderr).values())
    print(f"{op}: {passed} of {run} passed; {taken} nodes taken")
    assert passed == run and taken > 0


def test_two_rpc_servers_give_the_text_of_one(with_qmill, llama_cpp_tq, demo_model, tmp_path):
    server = [*with_qmill, built_tool(llama_cpp_tq, "rpc-server"), "-d", "QMILL", "-t", 1]
    client = [built_tool(llama_cpp_tq, "llama-completion"), "-m", demo_model("q8_0"), "-ngl", 99]
    client += ["-p", "The capital of France is", "-n", 24, "--temp", 0, "-no-cnv", "-c", 256]
    texts = []
    for count in (1, 2):
        logs = [tmp_path / f"{count}-{i}.log" for i in range(count)]
        with ExitStack() as stack:
            ports = [stack.enter_context(serving(server, log)) for log in logs]
            addresses = ",".join(f"127.0.0.1:{port}" for port in ports)
            command = [*map(str, client), "--rpc", addresses]
            texts.append(subprocess.run(command, capture_output=True, check=True).stdout)
        assert all(SUMMARY.search(log.read_text()) for log in logs)
    assert b"Paris" in texts[0] and texts[0] == texts[1]
