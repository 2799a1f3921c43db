"""Counts the scalar loads from VTCM, which are slow on silicon, in QEMU's trace of every packet."""

import os
import re
import shutil

import pytest
from support.tools import missing

SCRATCH = 1234 << 10
SCALAR_LOAD = re.compile(r"= mem(?:u?[bh]|w|d)\(R(\d+)")
FLAGS = "-singlestep -d in_asm,cpu,nochain,strace,tid -dfilter 0x10000000..0xffffffff"


def vtcm_in(trace):
    """It is the mapping of about that size that was made last."""
    mapped = re.findall(r"mmap2?\(\w+,(\d+),.*= (0x[0-9a-f]+)", trace)
    size, start = [(int(n), int(at, 16)) for n, at in mapped if 0 <= int(n) - SCRATCH < 1 << 18][-1]
    return range(start, start + size)


def count_loads(threads):
    """Those from VTCM, and all of them, by the thread that works. Another answers the host's polls,
    which come by the clock."""
    trace, working = "".join(threads), max(threads, key=len)
    vtcm = vtcm_in(trace)
    bases = {}
    for packet in trace.split("IN:")[1:]:
        code = packet.split("General Purpose")[0]
        bases[int(re.search(r"0x(\w+):", code)[1], 16)] = SCALAR_LOAD.findall(code)
    addresses = []
    for dump in working.split("General Purpose Registers")[1:]:
        registers = dict(re.findall(r"^  (\w+) = 0x(\w+)$", dump.split("}")[0], re.M))
        numbers = bases[int(registers["pc"], 16)]
        addresses += [int(registers[f"r{number}"], 16) for number in numbers]
    return sum(address in vtcm for address in addresses), len(addresses)


@pytest.fixture
def loads_of_product(qmill, tmp_path):
    qemu = shutil.which("qemu-hexagon") or missing("qemu-hexagon is not installed")
    (tmp_path / "qemu-hexagon").write_text(f'#!/bin/sh\nexec {qemu} {FLAGS} -D "$TRACES/%d" "$@"\n')
    (tmp_path / "qemu-hexagon").chmod(0o700)

    def count(depth):
        traces = tmp_path / f"traces {depth}"
        traces.mkdir()
        variables = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "TRACES": str(traces)}
        product = ["--type", "q4_k", "-b", 1, "--rows", 128, "--depth", depth]
        options = ["--device", "hexagon-sim", "-t", 1, "--scratch", SCRATCH]
        qmill("bench", "ops", *product, *options, env=variables)
        return count_loads([path.read_text() for path in traces.iterdir()])

    return count


def test_a_deeper_product_reads_vtcm_no_more_often(loads_of_product):
    (shallow, all_shallow), (deep, all_deep) = loads_of_product(256), loads_of_product(2048)
    assert 0 < shallow == deep < 40
    assert all_deep > all_shallow + 2000
