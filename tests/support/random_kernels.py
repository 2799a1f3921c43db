"""Seeded random Triton kernels. Their arithmetic is exact or correctly rounded, so every
implementation must give the same numbers.

As a script, it runs some under Triton's interpreter: random_kernels.py FOLDER FIRST END
"""

import importlib.util
import random
import sys
from pathlib import Path

import numpy as np

INPUTS = {"i8": np.int8, "u16": np.uint16, "i32": np.int32, "f16": np.float16, "f32": np.float32}
SHAPES = [(1, 2048), (4, 64), (16, 16), (32, 32), (8, 128), (64, 4), (2, 512), (32, 1024)]
INSTANCES = 2
STATEMENTS = 14
KEPT = 3  # results of each kind

INDICES = [
    "row * n + column",
    "column * 3 + row + pid",
    "n * 2 + {C} - column + row",
    "(column + pid) % n + row * 7",
    "(column + 5) // 24 * 40 + (column + 5) % 24",
    "row + column * 0",
    "(row * {C} + column).to(tl.int64)",
    "{i} & 1023",
]
MASKS = [
    "column < n",
    "(row < m) & (column + pid <= n)",
    "(column >= 3) & (n > column * 2)",
    "column - row * 5 > 17",
    "({i} & 3) != 0",
    "(row + column) % 3 == 0",
    "column * 1103515245 + n > row",
    "(column * 3 + (2147483600 - row)).to(tl.int64) > 0",
    "(row - 2147483000 - column * 40) // 100 < pid",
]
INTEGERS = [
    "{i} + {j}",
    "{i} * {j} - column",
    "({i} ^ {j}) | row",
    "{i} // (({j} & 63) + 1)",
    "({i} & 0xFFFFF) % (({j} & 255) + 2)",
    "({i} << ({j} & 7)) >> 3",
    "({i}.to(tl.uint32) >> 5).to(tl.int32)",
    "({i}.to(tl.int8) * {j}.to(tl.int8)).to(tl.int32)",
    "({i}.to(tl.uint8) // ({j}.to(tl.uint8) | 1)).to(tl.int32)",
    "tl.minimum({i}.to(tl.uint16), {j}.to(tl.uint16)).to(tl.int32)",
    "(({i}.to(tl.int64) * {j}) >> 20).to(tl.int32)",
    "tl.umulhi({i}.to(tl.uint32), {j}.to(tl.uint32)).to(tl.int32)",
    "tl.where({f} < {g}, {i}, tl.abs({j} >> 1))",
    "({f} * 3).to(tl.int32)",
    "{i} + tl.sum({j}, {axis}, keep_dims=True)",
    "{i} - tl.max({j})",
    "{i} + tl.argmax({f}, {axis}, keep_dims=True)",
    "{i} ^ tl.xor_sum({j}, {axis}, keep_dims=True)",
    "tl.cumsum({i}, {axis}, reverse={truth})",
    "tl.reshape(tl.trans({i}), ({R}, {C}))",
    "tl.split(tl.reshape(tl.join({i}, {j}).trans(2, 0, 1), ({R}, {C}, 2)))[{axis}]",
    "tl.gather({i}, {j} & ({C} - 1), 1)",
]
REALS = [
    "{f} + {g}",
    "{f} * {g} - 0.375",
    "{f} / (tl.abs({g}) + 1)",
    "tl.maximum({f}, -{g})",
    "tl.sqrt_rn(tl.abs({f}))",
    "tl.ceil({f}) - tl.floor({g})",
    "({f}.to(tl.float16) + {g}.to(tl.float16)).to(tl.float32)",
    "({f}.to(tl.float64) * {g} + 0.5).to(tl.float32)",
    "tl.where({i} > {j}, {f}, ({i} & 255).to(tl.float32))",
    "{f} - tl.min({g}, {axis}, keep_dims=True)",
    "{f} + tl.sum(tl.floor({g} / 16), {axis}, keep_dims=True) / 64",
]
PRODUCT = "tl.dot(tl.floor({f}), tl.trans(tl.floor({g}))) / 64"


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.rows, self.columns = self.random.choice(SHAPES)
        self.names = {"i": ["i0"], "f": ["f0"]}
        self.lines = []

    def fill(self, patterns):
        choice = self.random.choice
        values = {key: choice(self.names["i"][-4:]) for key in "ij"}
        values |= {key: choice(self.names["f"][-4:]) for key in "fg"}
        sizes = {"R": self.rows, "C": self.columns}
        return choice(patterns).format(
            **values, **sizes, axis=choice("01"), truth=choice("01") == "1"
        )

    def load(self, kind):
        source = self.random.choice([name for name in INPUTS if (name[0] == "f") == (kind == "f")])
        pointers = f"{source} + everywhere + ({self.fill(INDICES)})"
        mask = f", mask={self.fill(MASKS)}, other=3" if self.random.random() < 0.7 else ""
        return f"tl.load({pointers}{mask}).to(tl.{'float32' if kind == 'f' else 'int32'})"

    def expression(self, kind):
        if self.random.random() < 0.3:
            return self.load(kind)
        if kind == "i":
            return self.fill(INTEGERS)
        products = [PRODUCT] * 3 if self.rows == self.columns else []
        return f"tl.clamp({self.fill(REALS + products)}, -200, 200)"

    def reassign(self):
        for kind in self.random.choices("if", k=3):
            name = self.random.choice(self.names[kind][-3:])
            self.lines.append(f"    {name} = {self.expression(kind)}")

    def statement(self):
        form = self.random.choice(["for", "while", "if"] + ["value"] * 12)
        if form == "value":
            kind = self.random.choice("if")
            name = f"{kind}_{len(self.names[kind])}"  # not i8, which is an input
            self.lines.append(f"{name} = {self.expression(kind)}")
            self.names[kind].append(name)
        elif form == "if":
            self.lines.append("if pid == 1:")
            self.reassign()
            self.lines.append("else:")
            self.reassign()
        elif form == "for":
            self.lines += ["for _ in range(pid, 3):", "    i0 += m"]
            self.reassign()
        else:
            self.lines += ["turn = pid", "while turn < 3:", "    turn += 2"]
            self.reassign()

    def source(self):
        size = self.rows * self.columns
        self.lines += [
            "pid = tl.program_id(0)",
            f"row = tl.arange(0, {self.rows})[:, None]",
            f"column = tl.arange(0, {self.columns})[None, :]",
            f"everywhere = tl.zeros(({self.rows}, {self.columns}), tl.int32)",
            f"at = pid * {KEPT * size} + row * {self.columns} + column",
            "i0 = tl.load(i32 + at)",
            "f0 = tl.load(f32 + at)",
        ]
        for _ in range(STATEMENTS):
            self.statement()
        for kind, out in [("i", "integers"), ("f", "reals")]:
            for place, name in enumerate(reversed(self.names[kind][-KEPT:])):
                mask = f", mask={self.fill(MASKS)}" if place == 1 else ""
                self.lines.append(f"tl.store({out} + at + {place * size}, {name}{mask})")
        head = "import triton\nimport triton.language as tl\n\n@triton.jit\n"
        head += f"def kernel({', '.join(INPUTS)}, integers, reals, m, n):\n"
        return head + "".join(f"    {line}\n" for line in self.lines)


def run(folder, seed, wrap=lambda array: array, **options):
    """Writes the kernel to a file, runs it, and returns its two outputs."""
    writer = Writer(seed)
    path = Path(folder) / f"kernel_{seed}.py"
    path.write_text(writer.source())
    specification = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(module)

    size = INSTANCES * KEPT * writer.rows * writer.columns
    generator = np.random.default_rng(seed)
    inputs = [
        generator.normal(0, 20, size + 4096).astype(kind)
        if name[0] == "f"
        else generator.integers(-(2**31), 2**31, size + 4096).astype(kind)
        for name, kind in INPUTS.items()
    ]
    outputs = [np.zeros(size, np.int32), np.zeros(size, np.float32)]
    m, n = (writer.random.randint(2, most + 1) for most in (writer.rows, writer.columns))
    module.kernel[(INSTANCES,)](*map(wrap, inputs + outputs), m, n, **options)
    return outputs


if __name__ == "__main__":
    import torch

    folder, first, end = sys.argv[1:]
    for seed in range(int(first), int(end)):
        np.savez(Path(folder) / f"{seed}.npz", *run(folder, seed, torch.from_numpy))
