#!/usr/bin/env python3
"""Times generation on the prompts in bench/prompts, with and without guesses, and prints JSON.

The ways take turns on each prompt, and must give the same tokens. It needs an idle machine.
"""

import argparse
import json
import statistics
import threading
import time

import timing  # first, since it finds the checkout's package

# isort: split
import qmill

MAX_TOKENS = 64
PLAIN_TOKENS = 16  # without guesses, each token takes as long as the last
SAMPLINGS = {"greedy": qmill.Sampling(temperature=0), "default": qmill.Sampling(seed=1)}


def time_reply(
    model: qmill.Model, prompt: str, sampling: qmill.Sampling, count: int
) -> tuple[list[int], float]:
    """The tokens, and how many came in a second after the first."""
    reply = model.chat(prompt, max_tokens=count, sampling=sampling)
    next(reply)
    before, start = len(reply.tokens), time.perf_counter()
    list(reply)
    return reply.tokens, (len(reply.tokens) - before) / (time.perf_counter() - start)


def compare(ways: dict[str, qmill.Model], prompt: str, sampling: str) -> dict[str, float]:
    results = {
        way: time_reply(
            model, prompt, SAMPLINGS[sampling], PLAIN_TOKENS if way == "plain" else MAX_TOKENS
        )
        for way, model in ways.items()
    }
    plain, lookup, draft = (tokens for tokens, _ in results.values())
    if lookup != draft or lookup[:PLAIN_TOKENS] != plain:
        raise SystemExit(f"the replies differ for: {prompt}")
    return {way: round(speed, 1) for way, (_, speed) in results.items()}


def throughput(model: qmill.Model, threads: int) -> float:
    """Tokens/s of chats that start together, with the reading of their short prompts."""
    prompts = [
        f"Tell a long story about the number {time.time_ns() % 999}." for _ in range(threads)
    ]
    replies = [model.chat(prompt, max_tokens=MAX_TOKENS) for prompt in prompts]
    readers = [threading.Thread(target=list, args=[reply]) for reply in replies]
    start = time.perf_counter()
    for reader in readers:
        reader.start()
    for reader in readers:
        reader.join()
    return round(sum(len(reply.tokens) for reply in replies) / (time.perf_counter() - start), 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("draft")
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--default-rounds", type=int, default=10, help="with default sampling")
    options = parser.parse_args()
    ways = {
        "plain": qmill.Model(options.model, draft_max=0),
        "lookup": qmill.Model(options.model),
        # The cache is small, so that the draft model reads each prompt anew, within the timing.
        "draft": qmill.Model(options.model, draft=options.draft, context=1024, cache_tokens=1024),
    }
    replies = [
        {"prompt": path.stem, "sampling": sampling}
        | compare(ways, path.read_text().strip(), sampling)
        for sampling in SAMPLINGS
        for _ in range(options.rounds if sampling == "greedy" else options.default_rounds)
        for path in sorted(timing.ROOT.glob("bench/prompts/*.txt"))
    ]
    crowds = [[throughput(ways["lookup"], n) for n in (1, 8)] for _ in range(options.rounds)]
    one, eight = map(statistics.median, zip(*crowds, strict=True))
    print(
        json.dumps(
            {"replies": replies, "one_thread": round(one, 2), "eight_threads": round(eight, 2)}
        )
    )


if __name__ == "__main__":
    main()
