"""Counts the CPU time of a model's first call under torch.compile, the C compiler's included.

    python bench/torch_first_call.py CACHES [--tokens N]

Every cache goes in the folder CACHES. A new folder gives the cost with empty caches, and a second
run that of a later process. The model is SmolLM2-135M.
"""

import argparse
import os
from pathlib import Path

CACHE_VARIABLES = ("QMILL_CACHE_DIR", "TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR")


def cpu_seconds() -> float:
    times = os.times()
    return times.user + times.system + times.children_user + times.children_system


def print_first_call(tokens: int) -> None:
    """The imports are here, since they may read the caches' variables."""
    from torch_models import smollm2  # first, since it finds the checkout

    # isort: split
    import qmill.torch
    import torch

    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    model, ids = smollm2(tokens)
    start = cpu_seconds()
    logits = torch.compile(model, backend=qmill.torch.backend)(ids)
    spent = cpu_seconds() - start
    torch.testing.assert_close(logits, model(ids), rtol=1e-3, atol=1e-3)
    print(f"{spent:.1f} CPU-seconds")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("caches", type=Path, metavar="CACHES")
    parser.add_argument("--tokens", type=int, default=128)
    arguments = parser.parse_args()
    for variable in CACHE_VARIABLES:
        os.environ[variable] = str(arguments.caches.resolve() / variable)
    print_first_call(arguments.tokens)


if __name__ == "__main__":
    main()
