#!/usr/bin/env python3
"""Times llama.cpp with and without the plugin, in turn, and prints JSON for bench/markdown.

It needs an idle machine.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import timing  # first, since it finds the tests' helpers

# isort: split
from support.llama_server import post, serving

QMILL = timing.ROOT / "build/qmill"
SIDES = {"ours": [QMILL, "exec", "--"], "theirs": []}
THREADS = len(os.sched_getaffinity(0))
PROMPTS = ["chat-seasons", "code-merge", "edit-email", "question-bees"]

# For each row of llama-bench: its options, and the share of the rounds that it gets.
SETTINGS = {
    "-fa 1": ("-p 512 -n 32", 1),
    "-fa 0": ("-p 128 -n 16", 0.3),
    "-fa 1 -ctk q8_0 -ctv q8_0": ("-p 128 -n 16", 0.3),
    "-fa 1 -d 1024": ("-p 64 -n 16", 0.3),
}

Sample = tuple[str, str, str, float]  # the row, the test, the side and a figure


def run(*command: object) -> tuple[str, float]:
    """What a program printed, and its peak memory in MiB."""
    words = list(map(str, command))
    with subprocess.Popen(
        words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as tool:
        printed = tool.stdout.read()
        return printed, os.wait4(tool.pid, 0)[2].ru_maxrss / 1024


def speeds(printed: str) -> dict[str, float]:
    return {
        f"pp{test['n_prompt']}" if test["n_prompt"] else f"tg{test['n_gen']}": test["samples_ts"][0]
        for test in json.loads(printed)
    }


def time_llama_bench(options: argparse.Namespace) -> Iterator[Sample]:
    common = ["-m", options.model, "-t", THREADS, "-r", 1, "-o", "json"]
    for setting, (sizes, share) in SETTINGS.items():
        command = [options.programs / "llama-bench", *common, *setting.split(), *sizes.split()]
        for _ in range(max(1, round(share * options.rounds))):
            for side, launcher in SIDES.items():
                printed, peak = run(*launcher, *command)
                for test, speed in speeds(printed).items():
                    yield f"llama-bench {setting}", test, side, speed
                if setting == "-fa 1":
                    yield f"llama-bench {setting}", "peak MiB", side, peak
                if setting == "-fa 1" and launcher:
                    own = run(QMILL, "bench", *common, "-p", 0, "-n", 32)[0]
                    yield "qmill bench", "tg32", "ours", speeds(printed)["tg32"]
                    yield "qmill bench", "tg32", "theirs", json.loads(own)[0]["samples_ts"][0]


def time_batches(options: argparse.Namespace) -> Iterator[Sample]:
    command = [options.programs / "llama-batched-bench", "-m", options.model, "-t", THREADS]
    command += ["-c", 2048, "-npp", 16, "-ntg", 16, "-npl", 8, "--output-format", "jsonl"]
    for _ in range(options.rounds):
        for side, launcher in SIDES.items():
            printed = run(*launcher, *command)[0]
            result = json.loads(printed[printed.index("{") :])
            yield "llama-batched-bench", "tg16 of 8 sequences", side, result["speed_tg"]


def time_reply(port: int, prompt: str) -> float:
    text = (timing.ROOT / f"bench/prompts/{prompt}.txt").read_text()
    body = {"messages": [{"role": "user", "content": text}], "temperature": 0, "max_tokens": 48}
    return post(port, "/v1/chat/completions", body)["timings"]["predicted_per_second"]


def time_speculation(options: argparse.Namespace) -> Iterator[Sample]:
    command = [options.programs / "llama-server", "-m", options.real, "-md", options.draft]
    command += ["-t", THREADS, "-c", 4096]
    with (
        tempfile.TemporaryDirectory() as folder,
        serving(SIDES["ours"] + command, Path(folder) / "ours") as ours,
        serving(command, Path(folder) / "theirs") as theirs,
    ):
        for prompt in PROMPTS * math.ceil(options.rounds / len(PROMPTS)):
            for side, port in zip(SIDES, (ours, theirs), strict=True):
                yield "llama-server -md", "tg48", side, time_reply(port, prompt)


def time_python(options: argparse.Namespace) -> Iterator[Sample]:
    command = [options.python, timing.ROOT / "bench/llama_cpp_python.py", "-m", options.model]
    for _ in range(math.ceil(0.3 * options.rounds) if options.python else 0):
        for test, size in {"pp128": ["-p", 128], "tg16": ["-n", 16]}.items():
            for side, launcher in SIDES.items():
                printed = run(*launcher, *command, "-t", THREADS, *size)[0]
                yield "llama-cpp-python", test, side, json.loads(printed)[0]["samples_ts"][0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", type=Path, help="the folder of llama.cpp's programs")
    parser.add_argument("model")
    parser.add_argument("real", help="a trained model, for speculation")
    parser.add_argument("draft")
    parser.add_argument("--python", help="one that has llama-cpp-python")
    parser.add_argument("--rounds", type=int, default=10)
    options = parser.parse_args()
    samples = defaultdict(lambda: {side: [] for side in SIDES})
    for measure in (time_llama_bench, time_batches, time_speculation, time_python):
        for row, test, side, figure in measure(options):
            samples[row, test][side].append(round(figure, 2))
            print(row, test, side, f"{figure:.1f}", sep=", ", file=sys.stderr)
    rows = []
    for (row, test), sides in samples.items():
        names = ("llama-bench -fa 1", row) if row == "qmill bench" else (row, "no plugin")
        entry = {"row": names[0], "test": test.removesuffix(" MiB"), "against": names[1]}
        entry |= {"unit": "MiB" if "MiB" in test else "t/s", "rounds": len(sides["ours"])}
        rows.append(json.dumps(entry | sides))
    print("[" + ",\n".join(rows) + "]")


if __name__ == "__main__":
    main()
