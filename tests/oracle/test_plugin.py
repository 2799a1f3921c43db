"""libggml-qmill inside unmodified builds of llama.cpp."""

import json
import os
import re
import socket
import subprocess
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import gguf
import numpy as np
import pytest
from support.logits import perplexity_in, run_tool
from support.models import Model, nmse
from support.tools import missing

TEXT = "hello there, the quick brown fox jumps over the lazy dog, and 12345 other things happen."
DENSE = Model(tokenizer="bpe", width=256, ffn_width=256)
SUMMARY = re.compile(r"qmill: took (\d+) of (\d+) weight matrices .*?(\d+)% packed\) and (\d+) of")


@pytest.fixture
def with_qmill(qmill):
    return [qmill.path, "exec", "--"]


@pytest.fixture
def plugin_environment(qmill):
    return {**os.environ, "GGML_BACKEND_PATH": str(qmill.build / "libggml-qmill.so")}


def write_gemma3(path):
    """An architecture that qmill's own decoder lacks, with a window shorter than the text."""
    model = replace(DENSE, architecture="gemma3", layers=6, qk_norms=True, tied=True)
    gains = {
        f"blk.{layer}.{name}.weight": np.ones(model.width, np.float32)
        for layer in range(model.layers)
        for name in ("post_attention_norm", "post_ffw_norm")
    }
    return model.write(path, metadata={"gemma3.attention.sliding_window": 16}, tensors=gains)


def write_lora(path, model):
    writer = gguf.GGUFWriter(path, model.architecture)
    writer.add_type("adapter")
    writer.add_string("adapter.type", "lora")
    writer.add_float32("adapter.lora.alpha", 4)
    random = np.random.default_rng(2)
    for name in ("blk.0.attn_q.weight", "blk.1.ffn_down.weight"):
        writer.add_tensor(f"{name}.lora_a", random.normal(0, 0.1, (4, 256)).astype(np.float32))
        writer.add_tensor(f"{name}.lora_b", random.normal(0, 0.3, (256, 4)).astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def logits_of(launcher, programs, model, *options):
    """The logits of TEXT, and all that the tool printed."""
    path = model.with_suffix(".results")
    common = ["-m", model, "-p", TEXT, "-o", path, "-c", 256, "-t", 2, "--fit", "off"]
    printed = run_tool(*launcher, programs / "llama-results", *common, *options)
    results = {tensor.name: np.array(tensor.data) for tensor in gguf.GGUFReader(path).tensors}
    return results["logits"], printed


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


def test_what_qmill_lacks_is_left_to_ggml_and_listed(qmill, llama_cpp, tmp_path):
    model = tmp_path / "model.gguf"
    source = DENSE.write(tmp_path / "source.gguf")
    run_tool(llama_cpp / "llama-quantize", "--tensor-type", "ffn_up=q1_0", source, model, "q8_0")
    wanted, _ = logits_of([], llama_cpp, model)
    logits, printed = logits_of([qmill.path, "exec", "-v", "--"], llama_cpp, model)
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


def test_a_quantized_kv_cache_still_works(with_qmill, llama_cpp, tmp_path):
    model = DENSE.write(tmp_path / "model.gguf")
    cache = ["-ctk", "q8_0", "-ctv", "q8_0", "-fa", "on"]
    wanted, _ = logits_of([], llama_cpp, model, *cache)
    logits, printed = logits_of(with_qmill, llama_cpp, model, *cache)
    assert SUMMARY.search(printed)[4] == "0" and nmse(logits, wanted) < 1e-4


def test_perplexity_is_within_half_a_percent_of_stock(with_qmill, llama_cpp, stock_perplexity):
    arguments, wanted = stock_perplexity
    printed = run_tool(*with_qmill, llama_cpp / "llama-perplexity", *arguments, "--no-escape")
    perplexity = perplexity_in(printed)
    print(f"perplexity: with the plugin {perplexity:.4f}, stock {wanted:.4f}")
    assert SUMMARY.search(printed) and perplexity == pytest.approx(wanted, rel=0.005)


@contextmanager
def serving(command, log, environment=None):
    """Starts a server on a free loopback port, and gives the port once it listens."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    words = [*map(str, command), "--host", "127.0.0.1", "--port", str(port)]
    with log.open("w") as output:
        server = subprocess.Popen(words, stdout=output, stderr=output, env=environment)
    try:
        for _ in range(600):
            assert server.poll() is None, log.read_text()
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.1)
        yield port
    finally:
        server.kill()
        server.wait()


def ask(port, question):
    body = {"messages": [{"role": "user", "content": question}], "temperature": 0, "max_tokens": 24}
    url = f"http://127.0.0.1:{port}/v1/chat/completions"
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for _ in range(600):
        try:
            with direct.open(url, json.dumps(body).encode(), timeout=120) as reply:
                return json.load(reply)["choices"][0]["message"]["content"]
        except urllib.error.HTTPError as error:
            assert error.code == 503  # it is still loading
            time.sleep(0.1)
    raise TimeoutError


def test_the_server_answers_four_chats_at_once(with_qmill, llama_cpp, demo_model, tmp_path):
    capitals = {"France": "Paris", "Japan": "Tokyo", "Italy": "Rome", "Germany": "Berlin"}
    command = [*with_qmill, llama_cpp / "llama-server", "-m", demo_model("q8_0"), "-c", 2048]
    with serving(command, tmp_path / "log") as port, ThreadPoolExecutor(4) as pool:
        replies = pool.map(lambda land: ask(port, f"What is the capital of {land}?"), capitals)
        for capital, reply in zip(capitals.values(), replies, strict=True):
            assert capital in reply
    assert SUMMARY.search((tmp_path / "log").read_text())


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
llama_cpp.llama_cpp._lib.ggml_backend_load_all()
model = llama_cpp.Llama(sys.argv[1], n_gpu_layers=-1, flash_attn=True, logits_all=True, n_ctx=256)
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


@pytest.mark.parametrize("op", ["MUL_MAT", "MUL_MAT_ID", "FLASH_ATTN_EXT"])
def test_backend_ops_passes(llama_cpp_tq, plugin_environment, op):
    command = [built_tool(llama_cpp_tq, "test-backend-ops"), "-b", "QMILL", "-o", op]
    if op == "FLASH_ATTN_EXT":  # the thousands of other cases would compare ggml with itself
        command += ["-p", "sinks=0,max_bias=0.000000,logit_softcap=0.000000,.*type_K\\w*=f16"]
    environment = {**plugin_environment, "QMILL_VERBOSE": "1"}
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, re.findall(r".*FAIL.*", result.stdout)
    passed, run = map(int, re.search(r"(\d+)/(\d+) tests passed", result.stdout).groups())
    taken, left = map(int, re.findall(rf"{op}: (\d+) taken, (\d+) left", result.stderr)[-1])
    skipped = result.stdout.count("not supported")
    print(f"{op}: {passed} of {run} passed, {skipped} skipped; {taken} nodes taken, {left} left")
    assert passed == run and taken > 100


def test_two_rpc_servers_give_the_text_of_one(
    llama_cpp_tq, plugin_environment, demo_model, tmp_path
):
    server = [built_tool(llama_cpp_tq, "rpc-server"), "-d", "QMILL", "-t", 1]
    client = [built_tool(llama_cpp_tq, "llama-completion"), "-m", demo_model("q8_0"), "-ngl", 99]
    client += ["-p", "The capital of France is", "-n", 24, "--temp", 0, "-no-cnv", "-c", 256]
    texts = []
    for count in (1, 2):
        logs = [tmp_path / f"{count}-{i}.log" for i in range(count)]
        with ExitStack() as stack:
            ports = [stack.enter_context(serving(server, log, plugin_environment)) for log in logs]
            addresses = ",".join(f"127.0.0.1:{port}" for port in ports)
            command = [*map(str, client), "--rpc", addresses]
            texts.append(subprocess.run(command, capture_output=True, check=True).stdout)
        assert all(SUMMARY.search(log.read_text()) for log in logs)
    assert b"Paris" in texts[0] and texts[0] == texts[1]
