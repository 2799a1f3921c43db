"""Writes a fuzz target's seeds: python -m fuzz.corpus TARGET FOLDER, with tests/ on the path.

seeds/TARGET.py has a function `seeds(folder)`, which may use the empty folder and yields valid
inputs as bytes.
"""

import importlib
import random
import sys
import tempfile
from pathlib import Path

TARGETS = sorted(path.stem.removeprefix("fuzz_") for path in Path(__file__).parent.glob("fuzz_*.c"))
EDGES = [0, 1, 0x7F, 0xFF, 0xFFFF, 2**31 - 1, 2**31, 2**32 - 1, 2**63, 2**64 - 1]


def seeds(target):
    with tempfile.TemporaryDirectory() as folder:
        return list(importlib.import_module(f"fuzz.seeds.{target}").seeds(Path(folder)))


def damaged(data, generator):
    """The input with one change, which is likelier near its start, where headers are."""
    at = int(len(data) * generator.random() ** 2)
    end = at + generator.randint(1, 32)
    edge = generator.choice(EDGES)
    number = edge.to_bytes(max(1, (edge.bit_length() + 7) // 8), "little")
    changes = [
        data[:at],
        data[:at] + data[end:],
        data[:end] + data[at:],
        data[:at] + generator.randbytes(1) + data[at + 1 :],
        data[:at] + number + data[at + len(number) :],
        data[:at] + str(edge).encode() + data[at + 1 :],
    ]
    return generator.choice(changes)


def write(target, folder, damaged_copies=0):
    """Writes each seed and so many damaged copies, the same every time, and returns the paths."""
    generator = random.Random(target)
    inputs = seeds(target)
    inputs += [damaged(generator.choice(inputs), generator) for _ in range(damaged_copies)]
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"seed-{index}" for index in range(len(inputs))]
    for path, data in zip(paths, inputs, strict=True):
        path.write_bytes(data)
    return paths


if __name__ == "__main__":
    write(sys.argv[1], Path(sys.argv[2]))
