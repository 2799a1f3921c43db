"""Models for the llama.cpp plugin, and what it prints."""

import re
from dataclasses import replace

import numpy as np

from support.logits import llama_results
from support.models import Model

TEXT = "hello there, the quick brown fox jumps over the lazy dog, and 12345 other things happen."
DENSE = Model(tokenizer="bpe", width=256, ffn_width=256, context=2048)
SUMMARY = re.compile(r"qmill: took (\d+) of (\d+) weight matrices .*?(\d+)% packed\) and (\d+) of")


def write_gemma3(path, window=16):
    """Five of its layers have a window."""
    model = replace(DENSE, architecture="gemma3", layers=6, qk_norms=True, tied=True)
    gains = {
        f"blk.{layer}.{name}.weight": np.ones(model.width, np.float32)
        for layer in range(model.layers)
        for name in ("post_attention_norm", "post_ffw_norm")
    }
    return model.write(path, metadata={"gemma3.attention.sliding_window": window}, tensors=gains)


def logits_of(launcher, programs, model, *options):
    """The logits of TEXT, and all that the tool printed."""
    results, printed = llama_results(launcher, programs, model, TEXT, *options)
    return results["logits"], printed


def counts_in(printed):
    """For each op, how many nodes were taken and how many left."""
    lines = re.findall(r"qmill: (\w+): (\d+) taken, (\d+) left", printed)
    return {op: (int(taken), int(left)) for op, taken, left in lines}
