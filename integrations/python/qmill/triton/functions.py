"""The functions of libdevice that are a few ops of Triton's own."""

import triton
import triton.language as tl


@triton.jit
def _unsigned(x: tl.tensor) -> tl.tensor:
    return x.to(tl.uint64) if x.dtype.primitive_bitwidth == 64 else x.to(tl.uint32)


@triton.jit
def _every_other(x: tl.tensor, BITS: tl.constexpr) -> tl.tensor:
    """Of a number as wide as x, the lowest BITS bits in each 2 * BITS."""
    return tl.full((), (2**x.dtype.primitive_bitwidth - 1) // (2**BITS + 1), x.dtype)


@triton.jit
def popc(x: tl.tensor) -> tl.tensor:
    x = _unsigned(x)
    for i in tl.static_range(6 if x.dtype == tl.uint64 else 5):
        x = (x & _every_other(x, 1 << i)) + (x >> (1 << i) & _every_other(x, 1 << i))
    return x.to(tl.int32)


@triton.jit
def clz(x: tl.tensor) -> tl.tensor:
    x = _unsigned(x)
    for i in tl.static_range(6 if x.dtype == tl.uint64 else 5):
        x |= x >> (1 << i)
    return x.dtype.primitive_bitwidth - popc(x)


@triton.jit
def ffs(x: tl.tensor) -> tl.tensor:
    x = _unsigned(x)
    return tl.where(x == 0, 0, popc(x ^ tl.sub(x, 1, sanitize_overflow=False)))


@triton.jit
def brev(x: tl.tensor) -> tl.tensor:
    bits = _unsigned(x)
    for i in tl.static_range(6 if bits.dtype == tl.uint64 else 5):
        low = _every_other(bits, 1 << i)
        bits = (bits & low) << (1 << i) | bits >> (1 << i) & low
    return bits.to(x.dtype)


@triton.jit
def mulhi(x: tl.tensor, y: tl.tensor) -> tl.tensor:
    high = tl.umulhi(_unsigned(x), _unsigned(y)).to(x.dtype)
    if x.dtype.is_int_signed():
        both = tl.add(tl.where(x < 0, y, 0), tl.where(y < 0, x, 0), sanitize_overflow=False)
        high = tl.sub(high, both, sanitize_overflow=False)
    return high


@triton.jit
def mul24(x: tl.tensor, y: tl.tensor) -> tl.tensor:
    return tl.mul(x << 8 >> 8, y << 8 >> 8, sanitize_overflow=False)


@triton.jit
def hadd(x: tl.tensor, y: tl.tensor) -> tl.tensor:
    return (x & y) + ((x ^ y) >> 1)


@triton.jit
def rhadd(x: tl.tensor, y: tl.tensor) -> tl.tensor:
    return (x | y) - ((x ^ y) >> 1)


@triton.jit
def sad(x: tl.tensor, y: tl.tensor, z: tl.tensor) -> tl.tensor:
    distance = tl.sub(tl.maximum(x, y), tl.minimum(x, y), sanitize_overflow=False)
    return tl.add(distance, z, sanitize_overflow=False).to(x.dtype)


@triton.jit
def byte_perm(x: tl.tensor, y: tl.tensor, selector: tl.tensor) -> tl.tensor:
    picked = x & 0
    for i in tl.static_range(4):
        index = selector >> 4 * i
        picked |= (tl.where(index & 4 != 0, y, x) >> 8 * (index & 3) & 255) << 8 * i
    return picked


@triton.jit
def _power_of_two(exponent: tl.tensor) -> tl.tensor:
    return ((exponent + 1023).to(tl.int64) << 52).to(tl.float64, bitcast=True)


@triton.jit
def ldexp(x: tl.tensor, exponent: tl.tensor) -> tl.tensor:
    """In three steps of f64, which span any two floats."""
    exponent = tl.minimum(tl.maximum(exponent, -2200), 2200)
    big = tl.minimum(tl.maximum(exponent, -1000), 1000)
    rest = exponent - big
    scaled = x.to(tl.float64) * _power_of_two(rest // 2) * _power_of_two(rest - rest // 2)
    return (scaled * _power_of_two(big)).to(x.dtype)


@triton.jit
def saturatef(x: tl.tensor) -> tl.tensor:
    return tl.minimum(tl.maximum(x, 0), 1)


@triton.jit
def fdim(x: tl.tensor, y: tl.tensor) -> tl.tensor:
    return tl.where(x <= y, 0, x - y)


@triton.jit
def rcp_rn(x: tl.tensor) -> tl.tensor:
    return 1 / x


@triton.jit
def sigmoid(x: tl.tensor) -> tl.tensor:
    """Triton's own refuses floats of 16 bits."""
    return tl.sigmoid(x if x.dtype == tl.float64 else x.to(tl.float32)).to(x.dtype)


BY_NAME = {
    function.__name__: function
    for function in (
        popc,
        clz,
        ffs,
        brev,
        mulhi,
        mul24,
        hadd,
        rhadd,
        sad,
        byte_perm,
        ldexp,
        saturatef,
        fdim,
        rcp_rn,
        sigmoid,
    )
} | {"scalbn": ldexp}
