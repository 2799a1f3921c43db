"""Small kernels that between them have every op, each also with other choices of passes."""

from pathlib import Path

from support.build import ROOT

KERNELS = Path(__file__).with_name("kernels")

INTEGER_OPS = ["addi", "subi", "muli", "divsi", "divui", "remsi", "remui", "andi", "ori", "xori"]
INTEGER_OPS += ["shli", "shrsi", "shrui", "minsi", "maxsi", "minui", "maxui"]
FLOAT_OPS = ["addf", "subf", "mulf", "divf", "minnumf", "maxnumf", "minimumf", "maximumf"]

# Each step makes $y from $x, or goes by way of $t.
INTEGER_STEPS = [f"$y = arith.{op} $x, %x0 : <i16>" for op in INTEGER_OPS]
INTEGER_STEPS += [
    "$y = tt.mulhiui $x, $x : <i16>",
    "$y = math.absi $x : <i16>",
    "$t = arith.cmpi ult, $x, %x0 : <i16>; $y = arith.select $t, $x, %x0 : <i1>, <i16>",
    "$t = arith.extsi $x : <i16> to <i64>; $y = arith.trunci $t : <i64> to <i16>",
    "$t = arith.trunci $x : <i16> to <i8>; $y = arith.extui $t : <i8> to <i16>",
    "$t = arith.sitofp $x : <i16> to <f32>; $y = arith.fptoui $t : <f32> to <i16>",
    "$t = arith.uitofp $x : <i16> to <f64>; $y = arith.fptosi $t : <f64> to <i16>",
    "$t = tt.bitcast $x : <i16> -> <bf16>; $y = arith.bitcast $t : <bf16> to <i16>",
]
FLOAT_STEPS = [f"$y = arith.{op} $x, %x0 : <f32>" for op in FLOAT_OPS]
FLOAT_STEPS += [
    "$y = arith.negf $x : <f32>",
    "$y = math.fma $x, $x, %x0 : <f32>",
    "$y = tt.precise_sqrt $x : <f32>",
    '$y = tt.extern_elementwise $x {pure = true, symbol = "__nv_tanhf"} : (<f32>) -> <f32>',
    "$y = tt.clampf $x, %x0, $x, propagateNan = all : <f32>",
    "$t = arith.cmpf une, $x, %x0 : <f32>; $y = arith.select $t, $x, %x0 : <i1>, <f32>",
    "$t = arith.truncf $x : <f32> to <f16>; $y = arith.extf $t : <f16> to <f32>",
    "$t = tt.fp_to_fp $x, rounding = rtz : <f32> -> <bf16>; $y = arith.extf $t : <bf16> to <f32>",
]
LONG_SUM = """$t = "tt.reduce"($x) <{axis = 0 : i32}> ({
^bb0(%a: f32, %b: f32):
%c = arith.addf %a, %b : f32
tt.reduce.return %c : f32
}) : (<f32>) -> f32; $y = tt.splat $t : f32 -> <f32>"""
TRANSPOSITION = """tt.func @transposition(%x: f32) {
%a = tt.splat %x : f32 -> tensor<16x32xf32>
%t = tt.trans %a {order = array<i32: 1, 0>} : tensor<16x32xf32> -> tensor<32x16xf32>
tt.print "`" : %t : tensor<32x16xf32>
}
"""

CHOICES = [
    "",
    "// skip: fuse,dot,masks,allocate",
    "// passes: bounds,flatten,expand,pointers,transpose,fuse,dot,maths,"
    "lower,hoist,tile,thread,profile,vectorize,prefetch,masks",
    "// passes: lower,vectorize,strides,tile,simplify,nontemporal,dma,allocate",
]


def chain(element, count, steps):
    """A kernel that loads a row, takes it through the steps, and stores it."""
    lines = [
        f"%r = tt.make_range {{end = {count} : i32, start = 0 : i32}} : <i32>",
        "%in = tt.splat %p : !tt.ptr<E> -> <P>; %from = tt.addptr %in, %r : <P>, <i32>",
        "%out = tt.splat %q : !tt.ptr<E> -> <P>; %to = tt.addptr %out, %r : <P>, <i32>",
        "%x0 = tt.load %from : <P>",
    ]
    for i, step in enumerate(steps):
        lines += [step.replace("$x", f"%x{i}").replace("$y", f"%x{i + 1}").replace("$t", f"%t{i}")]
    lines += [f"tt.store %to, %x{len(steps)} : <P>", "tt.return"]
    body = "\n".join(lines).replace("; ", "\n").replace("<P>", f"tensor<{count}x!tt.ptr<E>>")
    for name in ["i1", "i8", "i16", "i32", "i64", "f16", "bf16", "f32", "f64"]:
        body = body.replace(f"<{name}>", f"tensor<{count}x{name}>")
    text = f"tt.func public @chain(%p: !tt.ptr<E>, %q: !tt.ptr<E>) {{\n{body}\n}}\n"
    return text.replace("<E>", f"<{element}>")


def product(shape, element, sums):
    operand, result = f"tensor<{shape}x{element}>", f"tensor<{shape}x{sums}>"
    return f"""tt.func @product(%x: {element}, %z: {sums}) {{
%a = tt.splat %x : {element} -> {operand}
%c = tt.splat %z : {sums} -> {result}
%d = tt.dot %a, %a, %c, inputPrecision = tf32 : {operand} * {operand} -> {result}
tt.print "`" : %d : {result}
}}
"""


def kernels():
    """TTIR that compiles for every target."""
    yield from (path.read_text() for path in sorted(KERNELS.glob("*.ttir")))
    yield (ROOT / "examples/scale.ttir").read_text()
    yield chain("i16", 64, INTEGER_STEPS[:13])
    yield chain("i16", 2, INTEGER_STEPS[13:])
    yield chain("f32", 1024, FLOAT_STEPS)
    yield chain("f32", 65536, [LONG_SUM])
    yield TRANSPOSITION
    yield product("128x128", "f16", "f32")
    yield product("2x16x16", "i8", "i32")


def lowered():
    return (KERNELS / "lowered.ir").read_text()


def seeds(folder):
    for kernel in kernels():
        yield from (f"{choice}\n{kernel}".encode() for choice in CHOICES)
    yield from (f"{choice}\n{lowered()}".encode() for choice in CHOICES[2:])
