"""Times a launch from Python of a kernel that has almost nothing to do.

    python bench/triton_launch.py

The kernel adds two arrays of 16 elements into a third, in one instance.
"""

import functools
from typing import Any

from timing import median_seconds  # first, since it finds the checkout

# isort: split
import qmill.triton
import torch
from triton_layers import add_kernel

ROUNDS = 21
SIZE = 16


def launch(x: Any, y: Any, out: Any) -> None:
    add_kernel[(1,)](x, y, out, SIZE, SIZE)


def main() -> None:
    device = qmill.triton.open_device()
    x, y, out = torch.randn(SIZE), torch.randn(SIZE), torch.zeros(SIZE)
    arguments = {"torch tensors": (x, y, out), "NumPy arrays": (x.numpy(), y.numpy(), out.numpy())}
    calls = [functools.partial(launch, *arrays) for arrays in arguments.values()]
    for call in calls:
        out.zero_()
        call()
        assert torch.equal(out, x + y)
    print(f"{device.threads} threads, {device.isa}.\n\n| Arguments | µs |\n|---|--:|")
    for name, seconds in zip(arguments, median_seconds(calls, ROUNDS), strict=True):
        print(f"| {name} | {seconds * 1e6:.1f} |")


if __name__ == "__main__":
    main()
