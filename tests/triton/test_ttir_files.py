"""TTIR from strangers: the limits, ordinary variation, and what the verifier must catch."""

import re
import subprocess

import pytest
from fuzz.seeds import ttir
from qmill import Device, Error
from qmill._function import Function
from support.build import ROOT
from support.layers import PASSES

SCALE = (ROOT / "examples/scale.ttir").read_text()
ROW = "tensor<64xi32>"
POINTERS = "tensor<64x!tt.ptr<i32>>"


def kernel(*parts):
    """Each part is a line, or lines. They have %c, %n and %p, and rows %r and %at."""
    lines = [
        "tt.func @f(%c: i1, %n: i32, %p: !tt.ptr<i32>) {",
        f"%r = tt.make_range : {ROW}",
        f"%at = tt.splat %p -> {POINTERS}",
    ]
    for part in parts:
        lines += [part] if isinstance(part, str) else part
    return "\n".join([*lines, "}"])


def doubling_branches(leaf):
    """Reaches the leaf in 2^50 ways."""
    blocks = (f"^b{i}:\ncf.cond_br %c, ^b{i + 1}, ^b{i + 1}" for i in range(50))
    return kernel("cf.br ^b0", blocks, "^b50:", leaf)


def live_tiles(count):
    loads = (f"%v{i} = tt.load %at : {POINTERS}" for i in range(count))
    return kernel(loads, (f"tt.print : %v{i}" for i in range(count)))


def far_origins(count):
    return kernel(["%p = tt.addptr %p, %n : !tt.ptr<i32>"] * count, ["tt.store %p, %n"] * count)


def equal_hashes(count):
    return kernel(f"%x = tt.make_range {{start = {i}}} : {ROW}" for i in range(count))


STEPS = "needs over 50000000 steps"
MEMORY = "needs over 64 MiB"

# A name, with the complaint and a function that makes the file.
TOO_MUCH = {
    "nesting": ("nested over 64 deep", lambda: kernel(["scf.if %c {"] * 100_000)),
    "branch to itself": ("nested over 64 deep", lambda: kernel("cf.br ^b", "^b:", "cf.br ^b")),
    "alias of itself": ("over 64 deep", lambda: "#a = loc(#a)\n" + kernel("tt.return loc(#a)")),
    "elements": ("1 to 1048576 elements", lambda: SCALE.replace("1024x", "9" * 20 + "x")),
    "operands": ("over 256 items", lambda: kernel("tt.print" + " %n," * 100_000)),
    "results": ("over 256 items", lambda: kernel("%x:4000000000 = arith.constant 0 : i32")),
    "string": ("over 4096 bytes", lambda: kernel(f'tt.print "{"x" * 5000}"')),
    "parameters": ("limit is 60", lambda: f"tt.func @f({'%x: i1, ' * 61}) {{\n}}"),
    "ops": ("over 100000 ops", lambda: kernel(["gpu.barrier"] * 100_001)),
    "values": (MEMORY, lambda: kernel(["%x:255 = arith.constant 0 : i32"] * 20_000)),
    "branches that double": (STEPS, lambda: doubling_branches("//" + "x" * 4_000_000)),
    "equal hashes": (STEPS, lambda: equal_hashes(50_000)),
    "far origins": (STEPS, lambda: far_origins(20_000)),
    "live tiles": (STEPS, lambda: live_tiles(2000)),
    "tiles": ("over 256 MiB", lambda: live_tiles(70).replace("<64x", "<1048576x")),
}


def refusal(qmill, path):
    """The complaint about a file, which must come with no more than 100 MB of address space."""
    limited = ["prlimit", f"--as={100 * 10**6}", "--cpu=5", qmill.path]
    result = subprocess.run([*limited, "compile", path, "--emit", "c"], capture_output=True)
    assert result.returncode == 1
    return result.stderr.decode()


@pytest.mark.parametrize("name", TOO_MUCH)
def test_past_a_limit_the_refusal_is_cheap(qmill, tmp_path, name):
    complaint, make = TOO_MUCH[name]
    (tmp_path / "kernel").write_text(make())
    assert complaint in refusal(qmill, tmp_path / "kernel")


def test_a_long_file_is_not_read_to_its_end(qmill, tmp_path):
    with open(tmp_path / "kernel", "wb") as file:
        file.truncate(1 << 30)
    assert "is over 8 MiB" in refusal(qmill, tmp_path / "kernel")


def test_a_long_expression_needs_little_stack(qmill):
    source = kernel(
        "%one = tt.expand_dims %r -> tensor<1x64xi32>",
        "%rows = tt.broadcast %one -> tensor<4x64xi32>",
        '%sums = "tt.scan"(%rows) ({ ^b(%x: i32, %y: i32):',
        ["%y = arith.addi %y, %n : i32"] * 5000,
        "%q = tt.addptr %p, %y : !tt.ptr<i32>",
        "%loaded = tt.load %q : !tt.ptr<i32>",
        "tt.scan.return %loaded",
        "}) -> tensor<4x64xi32>",
        "tt.print : %sums",
    )
    command = ["prlimit", f"--stack={256 << 10}", qmill.path, "compile", "-", "--emit", "c"]
    assert subprocess.run(command, input=source.encode(), capture_output=True).returncode == 0


@pytest.mark.parametrize("start, ending", [("\ufeff", "\n"), ("\ufeff", "\r\n"), ("", "\r")])
def test_a_byte_order_mark_and_line_endings_change_nothing(qmill, start, ending):
    varied = start + SCALE.replace("\n", ending)
    assert qmill("opt", "-", input=varied.encode()) == qmill("opt", "-", input=SCALE.encode())


def test_control_characters_are_spelt_out_in_errors():
    mistakes = ['"\x1b[2J"', 'tt.nothing loc("\\1B[2J":1)', "\x1b"]
    for mistake in mistakes:
        with pytest.raises(Error, match=r"\\x1b") as caught:
            Function(Device(), kernel(mistake))
        assert str(caught.value).isprintable()


def test_a_kernel_s_own_text_is_spelt_out_too(qmill):
    source = kernel('tt.print "é\\1B\u009b\\FF\\0A"').encode()
    assert r'"\C3\A9\5Cx1b\5Cxc2\5Cx9b\5Cxff\0A"' in qmill("opt", "-", input=source)


def test_a_message_cannot_pass_for_the_manifest(on):
    header = (ROOT / "src/op/kernel_abi.h").read_text()
    mark = re.search(r'MANIFEST_MARK "(.*)"', header)[1].replace("\\001", "\\01")
    source = kernel(f'tt.assert %c, "{mark}"', "tt.store %p, %n")
    assert Function(Device(on["qmill_device"]), source).writes(2)


UNSOUND = {
    "cannot return a value": kernel("tt.return %r"),
    "arith.addi cannot be volatile": kernel("%x = arith.addi %n, %n {isVolatile = true} : i32"),
    "tt.gather cannot be fused": kernel(f"%x = tt.gather %r, %r {{fused = true}} -> {ROW}"),
    "out of scope": kernel('"qm.loop" %n, %n ({ ^b(%i: i32):', "tt.print %r", "})", "tt.print %r"),
    "expected the kernel's name": SCALE.replace("@scale", "scale"),
}


@pytest.mark.parametrize("complaint", UNSOUND)
def test_ir_that_would_mislead_a_pass_is_refused(qmill, complaint):
    source = UNSOUND[complaint].encode()
    assert complaint in qmill.fails("opt", "-", "--passes", "lower", input=source)


def test_the_fuzzer_s_seeds_are_sound_and_have_every_op(qmill):
    printed = qmill("opt", "-", "--passes", "", input=ttir.lowered().encode())
    for source in ttir.kernels():
        qmill("compile", "-", "--emit", "c", input=source.encode())
        printed += source
    table = (ROOT / "src/compiler/ir/opcodes.c").read_text()
    ops = re.findall(r'\[IR_\w+\] = \{"(\w+\.[\w.]+)"', table)
    assert len(ops) > 90 and [op for op in ops if not re.search(rf"\b{op}\b", printed)] == []


def test_the_tests_know_every_pass(qmill):
    complaint = qmill.fails("opt", "-", "--skip", "nothing")
    assert set(complaint.strip().split("there are ")[1].split(", ")) == {
        *PASSES,
        "bounds",
        "expand",
        "lower",
        "profile",
    }


def test_any_allocation_may_fail(qmill, tmp_path):
    wrapped = ["calloc", "malloc", "strdup", "free", "newlocale", "freelocale"]
    command = ["cc", ROOT / "tests/triton/failed_allocations.c", f"-I{ROOT}/include"]
    command += [qmill.build / "libqmill.a", "-lm", "-pthread", "-o", tmp_path / "program"]
    subprocess.run([*command, *(f"-Wl,--wrap={name}" for name in wrapped)], check=True)
    source = (ttir.KERNELS / "effects.ttir").read_text()
    *failures, last = subprocess.check_output(
        [tmp_path / "program", source], text=True
    ).splitlines()
    assert len(failures) > 10 and set(failures) == {"memory, 0 left"}
    assert last.startswith("ok")
