"""Times the kernels of examples/triton_layers.py beside eager PyTorch, and with each pass off.

    python bench/triton_kernels.py [--threads N] [--no-passes] [NAME...]

Both sides take torch tensors, allocate their result, and have the same threads. Each figure is the
median of rounds that alternate between them, and includes the cost of the call from Python.
"""

import argparse
import statistics
from collections.abc import Callable
from typing import Any, NamedTuple

from timing import keep_freed_memory, median_seconds  # first, since it finds the checkout

# isort: split
import qmill.triton
import torch
import torch.nn.functional as functional
import triton_layers
from support import layers

ROUNDS = 11


class Case(NamedTuple):
    kernel: Callable[..., Any]
    eager: Callable[..., torch.Tensor]
    shapes: list[tuple[int, ...]]


def eager_rope(x: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor) -> torch.Tensor:
    (first, second), cos, sin = x.chunk(2, -1), cos[:, None], sin[:, None]
    return torch.cat([first * cos - second * sin, first * sin + second * cos], -1)


def eager_attention(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    return functional.scaled_dot_product_attention(q[None], k[None], v[None])[0]


def eager_softmax(x: torch.Tensor) -> torch.Tensor:
    return x.softmax(-1)


def eager_rms_norm(x: torch.Tensor, gain: torch.Tensor) -> torch.Tensor:
    return functional.rms_norm(x, gain.shape, gain, 1e-5)


def eager_layer_norm(x: torch.Tensor, gain: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    return functional.layer_norm(x, gain.shape, gain, bias)


def memory_bound(rows: int) -> dict[str, Case]:
    matrix, row, angles = (rows, 2048), (2048,), (rows, 64)
    return {
        "add": Case(triton_layers.add, torch.add, [matrix, matrix]),
        "gelu": Case(triton_layers.gelu, functional.gelu, [matrix]),
        "silu": Case(triton_layers.silu, functional.silu, [matrix]),
        "rope": Case(triton_layers.rope, eager_rope, [(rows, 16, 128), angles, angles]),
        "rms_norm": Case(triton_layers.rms_norm, eager_rms_norm, [matrix, row]),
        "layer_norm": Case(triton_layers.layer_norm, eager_layer_norm, [matrix, row, row]),
        "softmax": Case(triton_layers.softmax, eager_softmax, [matrix]),
        "online_softmax": Case(triton_layers.online_softmax, eager_softmax, [matrix]),
    }


LARGE = memory_bound(2048)
IN_CACHE = {f"{name}, in cache": case for name, case in memory_bound(512).items()}
CASES = {
    **LARGE,
    **IN_CACHE,
    "matmul": Case(triton_layers.matmul, torch.matmul, [(1024, 1024)] * 2),
    "attention": Case(triton_layers.attention, eager_attention, [(8, 1024, 64)] * 3),
    "add, the call alone": Case(triton_layers.add, torch.add, [(16,)] * 2),
}
BY_PASS = {
    "add": CASES["add"],
    "softmax": CASES["softmax"],
    "softmax, one tile": CASES["softmax"]._replace(shapes=[(1, 1 << 20)]),
    "rope": CASES["rope"],
    "matmul 512³": CASES["matmul"]._replace(shapes=[(512, 512)] * 2),
}
UNUSED_PASSES = ("dma", "flatten", "transpose")
PASSES = [name for name in layers.PASSES if name not in UNUSED_PASSES]


def checked_call(case: Case, inputs: list[torch.Tensor], **options: Any) -> Callable[[], Any]:
    def call() -> torch.Tensor:
        out = torch.empty_like(inputs[0])
        case.kernel(*inputs, out, qmill_threads=torch.get_num_threads(), **options)
        return out

    torch.testing.assert_close(call(), case.eager(*inputs), rtol=1e-4, atol=2e-4)
    return call


def compare(case: Case) -> list[float]:
    inputs = [torch.randn(shape) for shape in case.shapes]
    return median_seconds([lambda: case.eager(*inputs), checked_call(case, inputs)], ROUNDS)


def print_comparison(names: list[str]) -> None:
    print("| Kernel | f32 shape | PyTorch ms | qmill ms | Speed |\n|---|---|--:|--:|--:|")
    speeds = {}
    for name in names:
        theirs, ours = compare(CASES[name])
        speeds[name] = theirs / ours
        shape = "×".join(map(str, CASES[name].shapes[0]))
        print(
            f"| {name} | {shape} | {theirs * 1e3:.3f} | {ours * 1e3:.3f} | {theirs / ours:.2f}× |"
        )
    for size, cases in {"large": LARGE, "in-cache": IN_CACHE}.items():
        if cases.keys() <= speeds.keys():
            mean = statistics.geometric_mean(speeds[name] for name in cases)
            print(f"\nThe geometric mean of the {len(cases)} {size} rows is {mean:.2f}×.")


def print_passes() -> None:
    columns = []
    for case in BY_PASS.values():
        inputs = [torch.randn(shape) for shape in case.shapes]
        calls = [checked_call(case, inputs, qmill_skip=name) for name in ["", *PASSES]]
        usual, *others = median_seconds(calls, 3)
        columns.append([f"{seconds / usual:.1f}×" for seconds in others])
    print(f"\n| Time without | {' | '.join(BY_PASS)} |\n|---|{'--:|' * len(BY_PASS)}")
    for row in zip(PASSES, *columns, strict=True):
        print(f"| {' | '.join(row)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(CASES))
    parser.add_argument("--threads", type=int, default=0)
    parser.add_argument("--no-passes", action="store_true", help="leave out the table of passes")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - CASES.keys():
        parser.error(f"there is no kernel {min(unknown)!r}")
    keep_freed_memory()
    device = qmill.triton.open_device(threads=arguments.threads)
    torch.set_num_threads(device.threads)
    torch.manual_seed(0)
    print(f"PyTorch {torch.__version__}, {device.threads} threads, {device.isa}.\n")
    print_comparison(arguments.names or list(CASES))
    if not arguments.no_passes:
        print_passes()


if __name__ == "__main__":
    main()
