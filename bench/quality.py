#!/usr/bin/env python3
"""Quantizes a model in each way, and prints each file's size and KL divergence as a line of JSON.

A TYPE such as ffn_down=q4_k gives that type to some matrices, and Q8_0 to the rest. The score is
that of `qmill perplexity --kl-base --chunks 8`, with the base's logits computed only once.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import timing  # first, since it finds the checkout's package

# isort: split
import qmill

CHUNK = 512
SCORED_CHUNKS = 8
CALIBRATION_CHUNKS = 16
WAYS = ["qmill", "llama.cpp", "qmill --imatrix", "llama.cpp --imatrix", "qmill --calibrate"]


def log_chances(path: Path, chunks: list[list[int]]) -> np.ndarray:
    model = qmill.Model(path)
    logits = np.concatenate([model.logits(ids)[CHUNK // 2 : -1] for ids in chunks])
    logits -= logits.max(1, keepdims=True)
    return logits - np.log(np.exp(logits).sum(1, keepdims=True))


def command_for(way: str, kind: str, out: Path, options: argparse.Namespace) -> list[object]:
    flags: list[object] = ["--tensor-type", kind] if "=" in kind else []
    if way.endswith("--imatrix"):
        flags += ["--imatrix", options.imatrix]
    if way.endswith("--calibrate"):
        flags += ["--calibrate", options.calibrate, "--chunks", CALIBRATION_CHUNKS]
    program = [timing.ROOT / "build/qmill", "quantize"] if "qmill" in way else [options.peer]
    return [*program, *flags, options.model, out, "q8_0" if "=" in kind else kind]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="in F16")
    parser.add_argument("text", type=Path, help="to score")
    parser.add_argument("types", nargs="+", metavar="TYPE")
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=WAYS)
    parser.add_argument("--calibrate", help="a text")
    parser.add_argument("--imatrix", help="from the same chunks of that text")
    parser.add_argument("--peer", default="llama-quantize")
    options = parser.parse_args()
    ids = list(qmill.Model(options.model).tokenizer.encode(options.text.read_text()))
    chunks = [ids[i * CHUNK : (i + 1) * CHUNK] for i in range(SCORED_CHUNKS)]
    base = log_chances(options.model, chunks)
    chances = np.exp(base)
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder) / "out.gguf"
        for kind in options.types:
            for way in options.ways:
                command = command_for(way, kind, out, options)
                subprocess.run(list(map(str, command)), check=True, capture_output=True)
                kl = float((chances * (base - log_chances(out, chunks))).sum(1).mean())
                row = {"model": options.model.stem, "type": kind, "way": way}
                print(
                    json.dumps(row | {"bytes": out.stat().st_size, "kl": round(kl, 5)}), flush=True
                )


if __name__ == "__main__":
    main()
