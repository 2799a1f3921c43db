#!/usr/bin/env python3
"""Times llama-cpp-python with llama-bench's options and JSON, as a peer for `qmill bench --vs`."""

import argparse
import json
import random
import time

import llama_cpp


def tokens_per_second(model: llama_cpp.Llama, passes: list[int]) -> float:
    inputs = [random.choices(range(model.n_vocab()), k=count) for count in passes]
    model.reset()
    start = time.perf_counter()
    for tokens in inputs:
        model.eval(tokens)
    return sum(passes) / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-m", dest="model", required=True)
    parser.add_argument("-o", choices=["json"])
    parser.add_argument("-t", dest="threads", type=int, required=True)
    parser.add_argument("-r", dest="repetitions", type=int, default=1)
    parser.add_argument("-p", dest="prompt", type=int, default=0)
    parser.add_argument("-n", dest="generated", type=int, default=0)
    options = parser.parse_args()
    passes = [options.prompt] if options.prompt else [1] * options.generated
    model = llama_cpp.Llama(
        options.model,
        n_ctx=max(512, sum(passes)),
        n_threads=options.threads,
        n_threads_batch=options.threads,
        flash_attn=True,
        verbose=False,
    )
    samples = [tokens_per_second(model, passes) for _ in range(options.repetitions)]
    print(json.dumps([{"samples_ts": samples}]))


if __name__ == "__main__":
    main()
