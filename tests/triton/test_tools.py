"""qmill compile and qmill opt, the cache, and kernels launched from C."""

import os
import re
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from qmill import Device, Error
from qmill._device import Buffer
from qmill._function import Function
from qmill._library import address_of
from support.build import BUILD, ROOT, cmake_setting
from support.layers import check

SCALE = ROOT / "examples/scale.ttir"
SOURCE = SCALE.read_text()
CLANG = cmake_setting(BUILD, "QMILL_HEXAGON_CC")


def launch(qmill, *arguments):
    command = [qmill.build / "examples/launch", *arguments]
    result = subprocess.run(command, capture_output=True, text=True)
    return result.stdout + result.stderr


@pytest.mark.parametrize("target, device", [("host", "cpu"), ("hexagon-sim", "hexagon-sim")])
def test_c_launches_a_compiled_kernel(qmill, tmp_path, target, device):
    path = tmp_path / "a kernel.so"
    qmill("compile", SCALE, "--target", target, "-o", path)
    assert launch(qmill, path, device) == "5000 of 5000 values are right\n"
    assert "was compiled for" in launch(qmill, path, "cpu" if device != "cpu" else "hexagon-sim")
    assert "not a kernel" in launch(qmill, SCALE, device)


def test_a_launch_s_arguments_are_checked():
    device = Device()
    scale, ours, theirs = Function(device, SOURCE), Buffer(device, 64), Buffer(Device(), 64)
    buffer = address_of(ours)
    mistakes = {
        "scale takes 3 arguments, not 1": [(buffer, 0)],
        "argument 0 of scale is a pointer": [(0, 0)] * 3,
        "argument 2 of scale is a number": [(buffer, 0), (0, 0), (buffer, 0)],
        "argument 0 points outside its buffer": [(buffer, 68), (0, 0), (0, 0)],
        "another device's": [(address_of(theirs), 0), (0, 0), (0, 0)],
    }
    for complaint, arguments in mistakes.items():
        with pytest.raises(Error, match=complaint):
            scale.run((1, 1, 1), np.array(arguments, np.uint64).tobytes())


def test_only_a_device_in_the_hosts_memory_takes_the_hosts_arguments():
    x = np.ones(4, np.float32)
    arguments = struct.pack("PNQ PNd PNQ", x.ctypes.data, x.nbytes, 4, 0, 0, 2.5, 0, 0, 2)
    Function(Device(), SOURCE).run_on_host((1, 1, 1), arguments)
    assert x.tolist() == [1, 2.5, 2.5, 1]
    with pytest.raises(Error, match="hexagon-sim"):
        Function(Device("hexagon-sim"), SOURCE).run_on_host((1, 1, 1), arguments)


@pytest.mark.parametrize("variables", [{"QMILL_ISA": "portable"}, {"QMILL_CC": CLANG}])
def test_other_instruction_sets_and_compilers(variables, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    options = {"qmill_threads": 5 if "QMILL_ISA" in variables else 6}  # a device of its own
    check("attention", (2, 75, 32), tile=(32, 32), **options)
    check("dequantize_multiply", (37, 5), **options)


def test_the_ir_after_every_pass_reads_back_the_same(qmill):
    ttir = check("attention", (1, 75, 32), tile=(128, 64)).asm["ttir"].encode()
    result = qmill.attempt("opt", "-", "--target", "hexagon-v73", "--print-after-all", input=ttir)
    stages = re.split(rb"^// after \w+\n", result.stderr, flags=re.M)[1:]
    assert len(set(stages)) > 10 and stages[-1] == result.stdout
    for text in [*stages, qmill("opt", SCALE, "--target", "hexagon-v73").encode()]:
        assert qmill("opt", "-", "--passes", "", input=text).encode() == text


def test_opt_runs_only_the_passes_named(qmill):
    fused = qmill("opt", SCALE, "--passes", "fuse")
    assert "fused = true" in fused and "qm.loop" not in fused
    lowered = qmill("opt", SCALE, "--passes", "fuse,lower")
    assert "qm.loop" in lowered and "tensor<" not in lowered
    assert "compile the TTIR" in qmill.fails("compile", "-", "--emit", "c", input=lowered.encode())


def test_only_output_that_is_not_read_gets_nontemporal_stores(qmill):
    assert "nontemporal" in qmill("opt", "-", input=check("add", (10007,)).asm["ttir"].encode())
    assert "nontemporal" not in qmill("opt", SCALE)


def test_stream_is_accepted_as_the_name_of_the_nontemporal_pass(qmill):
    ttir = check("add", (10007,)).asm["ttir"].encode()
    assert "nontemporal" not in qmill("opt", "-", "--skip", "stream", input=ttir)
    passes = "fuse,lower,simplify,hoist,vectorize,masks,strides,simplify,stream"
    assert "nontemporal" in qmill("opt", "-", "--passes", passes, input=ttir)


def test_a_softmax_prefetches_its_output_and_the_next_row(qmill):
    ttir = check("softmax", (13, 781)).asm["ttir"].encode()
    assert qmill("opt", "-", "--skip", "masks", input=ttir).count("qm.prefetch") == 2


def test_a_dot_prefetches_both_tiles_of_the_next_iteration(qmill):
    ttir = check("matmul", (70, 130, 90)).asm["ttir"].encode()
    [matmul] = re.findall(r"qm\.matmul ([^{]*)", qmill("opt", "-", input=ttir))
    operands = matmul.split(", ")
    assert len(operands) == 7 + 2 * 4 and len({*operands[7:9], *operands[11:13]}) == 4


def test_processes_share_a_private_cache(qmill, tmp_path):
    cache = {"QMILL_CACHE_DIR": str(tmp_path / "cache")}

    def build(name, **variables):
        qmill("compile", SCALE, "-o", tmp_path / str(name), env=cache | variables)
        return (tmp_path / str(name)).stat().st_size

    with ThreadPoolExecutor() as pool:
        sizes = set(pool.map(build, range(4)))
    assert sizes == {build("with no compiler", PATH="")}
    assert len(os.listdir(tmp_path / "cache")) == 1
    assert (tmp_path / "cache").stat().st_mode & 0o077 == 0
    (tmp_path / "cache").chmod(0o777)
    assert "QMILL_CACHE_DIR" in qmill.fails("compile", SCALE, "--emit", "asm", env=cache)


@pytest.mark.parametrize("compiler, complaint", [("no-cc", "set QMILL_CC"), ("false", "could not")])
def test_a_missing_or_broken_compiler_leaves_nothing_behind(qmill, tmp_path, compiler, complaint):
    variables = {"QMILL_CC": compiler, "QMILL_CACHE_DIR": str(tmp_path)}
    assert complaint in qmill.fails("compile", SCALE, "-o", tmp_path / "out.so", env=variables)
    assert os.listdir(tmp_path) == []


MALFORMED = {
    "no public tt.func": "hello",
    "before the end of the text": SOURCE[: SOURCE.index("tt.store")],
    ":16: expected a value that has been defined": SOURCE.replace("%values, %factors", "%a, %b"),
    "arith.addi has the wrong operands": SOURCE.replace("arith.mulf", "arith.addi"),
    "shapes that do not fit": SOURCE.replace("f32 -> tensor<1024", "f32 -> tensor<512"),
    "the op 'tt.nothing' is not supported": SOURCE.replace("arith.mulf", "tt.nothing"),
    "'f8E5M2FNUZ' is not supported": SOURCE.replace("f32", "f8E5M2FNUZ"),
}


@pytest.mark.parametrize("complaint", MALFORMED)
def test_malformed_ttir_is_refused_with_the_cause(qmill, complaint):
    source = MALFORMED[complaint].encode()
    assert complaint in qmill.fails("compile", "-", "--emit", "c", input=source)


def test_names_stay_text(qmill, tmp_path):
    source = SOURCE.replace("@scale", r'@"../\22); #error */ ??/\0A"').replace("\n", "\r\n")
    dumps = {"QMILL_DUMP_IR": str(tmp_path / "dumps")}
    qmill("compile", "-", "-o", tmp_path / "odd.so", input=source.encode(), env=dumps)
    assert sorted(os.listdir(tmp_path)) == ["dumps", "odd.so"]
    assert "5000 of 5000" in launch(qmill, tmp_path / "odd.so")
