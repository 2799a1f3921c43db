#!/usr/bin/env python3
"""Prints the manual's table for the results of speculation.py or quality.py, and draws their chart.

It needs Matplotlib.
"""

import argparse
import json
import statistics
from collections import defaultdict
from pathlib import Path

import matplotlib.pyplot as plt

KINDS = {"chat": "Chat", "code": "Code", "edit": "Editing", "question": "Questions"}
DRAFTERS = {"lookup": "lookup", "draft": "a draft model"}
WAYS = ["llama.cpp", "qmill", "llama.cpp --imatrix", "qmill --imatrix", "qmill --calibrate"]


def print_table(head: list[str], rows: list[list[str]]) -> None:
    for cells in [head, ["---"] + ["--:"] * (len(head) - 1), *rows]:
        print("| " + " | ".join(cells) + " |")


def median_by_prompt(replies: list[dict], way: str, unit: str | None = None) -> dict[str, float]:
    samples = defaultdict(list)
    for reply in replies:
        samples[reply["prompt"]].append(reply[way] / (reply[unit] if unit else 1))
    return {prompt: statistics.median(own) for prompt, own in samples.items()}


def mean_of(figures: dict[str, float], kind: str = "") -> float:
    return statistics.geometric_mean(x for prompt, x in figures.items() if prompt.startswith(kind))


def report_speculation(path: Path, axes: plt.Axes) -> None:
    results = json.loads(path.read_text())
    rows = []
    for place, (way, name) in enumerate(DRAFTERS.items()):
        for sampling in ("greedy", "default"):
            replies = [reply for reply in results["replies"] if reply["sampling"] == sampling]
            gains = median_by_prompt(replies, way, "plain")
            means = [mean_of(gains, kind) for kind in [*KINDS, ""]]
            figures = [f"{gain:.2f}" for gain in [*means, min(gains.values())]]
            rows.append(
                [f"{name}, {sampling}", *figures, f"{mean_of(median_by_prompt(replies, way)):.1f}"]
            )
            if sampling == "greedy":
                places = [i - 0.2 + 0.4 * place for i in range(len(means))]
                axes.bar_label(axes.bar(places, means, 0.4, label=f"with {name}"), fmt="%.2f×")
    print_table(["Drafter, sampling", *KINDS.values(), "All", "Worst prompt", "Tokens/s"], rows)
    print(f"\none thread: {results['one_thread']}, eight: {results['eight_threads']} tokens/s")
    axes.set_xticks(range(len(KINDS) + 1), [*KINDS.values(), "All"])
    axes.axhline(1, color="black", linestyle=":", linewidth=1)
    axes.margins(y=0.12)
    axes.set(
        title="The same text, sooner: SmolLM2-1.7B, greedy", ylabel="speed over no speculation"
    )


def report_quality(path: Path, axes: plt.Axes) -> None:
    """The chart is of the last model."""
    results = [json.loads(line) for line in path.read_text().splitlines()]
    files = defaultdict(dict)
    for result in results:
        files[result["model"], result["type"]][result["way"]] = result
    rows = []
    for (model, kind), ways in files.items():
        size = next(ways[way]["bytes"] for way in reversed(WAYS) if way in ways) / 2**20
        figures = [f"{ways[way]['kl']:.4f}" if way in ways else "" for way in WAYS]
        rows.append([f"{model} `{kind}`", f"{size:.0f}", *figures])
    print_table(["File", "MiB", *WAYS], rows)
    for way in WAYS:
        own = [r for r in results if r["way"] == way and r["model"] == results[-1]["model"]]
        points = sorted((r["bytes"] / 2**20, r["kl"], r["type"]) for r in own)
        if points:
            axes.plot(*list(zip(*points, strict=True))[:2], marker="o", label=way)
        for size, kl, kind in points if way == "llama.cpp --imatrix" else []:
            axes.annotate(kind, (size, kl), xytext=(5, 5), textcoords="offset points")
    axes.margins(0.1)
    axes.set(
        title=f"SmolLM2-{results[-1]['model']}", xlabel="MiB", ylabel="KL from F16", yscale="log"
    )


def main() -> None:
    reports = {"speculation": report_speculation, "quality": report_quality}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=reports)
    parser.add_argument("results", type=Path, help="the chart is written beside them")
    options = parser.parse_args()
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "qmill"})
    figure, axes = plt.subplots(figsize=(7, 3.4), layout="constrained")
    reports[options.kind](options.results, axes)
    axes.legend(frameon=False)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(options.results.with_suffix(".svg"), metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
