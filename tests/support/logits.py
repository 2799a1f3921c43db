"""Logits for every position, as [tokens, vocabulary], from qmill and from llama.cpp."""

import re
import subprocess

import gguf
import numpy as np


def run_tool(*command):
    """Runs another project's program, which must succeed, and returns all that it printed."""
    result = subprocess.run(
        list(map(str, command)),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        timeout=900,
    )
    printed = result.stdout.decode(errors="replace")
    assert result.returncode == 0, printed[-3000:]
    return printed


def qmill_logits(qmill, model, ids, *options, env=None):
    path = model.with_suffix(".logits")
    listed = ",".join(map(str, ids))
    qmill("logits", "-m", model, "--ids", listed, "--out", path, *options, env=env)
    return np.fromfile(path, np.float32).reshape(len(ids), -1)


def mean_kl_divergence(wanted, logits):
    """Of the predictions in `logits` from those in `wanted`, over all positions."""

    def log_softmax(values):
        values = values.astype(np.float64) - values.max(axis=1, keepdims=True)
        return values - np.log(np.exp(values).sum(axis=1, keepdims=True))

    p, q = log_softmax(wanted), log_softmax(logits)
    return (np.exp(p) * (p - q)).sum(axis=1).mean()


def llama_results(launcher, programs, model, text, *options):
    """The arrays that llama-results writes, by name, and all that it printed."""
    path = model.with_suffix(".results")
    common = ["-m", model, "-p", text, "-o", path, "-c", 256, "-t", 2, "--fit", "off"]
    printed = run_tool(*launcher, programs / "llama-results", *common, *options)
    return {tensor.name: np.array(tensor.data) for tensor in gguf.GGUFReader(path).tensors}, printed


def llama_cpp_logits(programs, model, text, *more):
    """Returns the ids that llama.cpp makes of the text, and their logits."""
    exact = ["--flash-attn", "off"]  # its flash attention sums in half precision
    results, _ = llama_results([], programs, model, text, *exact, *more)
    ids = results["tokens"].tolist()
    return ids, results["logits"].reshape(len(ids), -1)


def types_planned(programs, *arguments):
    """The type that llama-quantize would give each tensor."""
    plan = run_tool(programs / "llama-quantize", "--dry-run", *arguments)
    lines = re.findall(r"\] (\S+) +- \[.*type = +(\w+), size(?:.*-> .*\((\w+)\))?", plan)
    return {tensor: (after or before).lower() for tensor, before, after in lines}


def perplexity_in(printed):
    return float(re.search(r"Final estimate: PPL = ([\d.]+)", printed)[1])
