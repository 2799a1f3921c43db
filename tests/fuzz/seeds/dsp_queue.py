"""Sessions with the DSP that between them run every op, laid out as in hexagon/protocol.h."""

import struct

MAP, UNMAP, START, DEFINE, RUN, LOAD = range(6)
PARCEL, DATA, OUT, MODULE = range(4)
BUFFER_BYTES = 24 << 10

OPS = ["matmul", "matmul_id", "get_rows", "set_rows", "rms_norm", "rope", "attention", "swiglu"]
OPS += ["add", "route", "mix_experts", "copy", "task", "convolve", "gate", "delta_rule"]

# A type's number, and the elements and bytes of its block.
F32, F16, I32 = (0, 1, 4), (1, 1, 2), (26, 1, 4)
Q4_0, Q4_1, Q6_K, TQ3_1S = (2, 32, 18), (3, 32, 20), (14, 256, 210), (45, 32, 16)
HVX_TYPES = [2, 3, 6, 7, 8, 10, 11, 12, 13, 14, 20, 23, 39, 45, 46, 35, 34, 40, 19, 29, 16, 17]
HVX_TYPES += [22, 18, 21]
HMX_ROWS = 7


def span(arena, size=BUFFER_BYTES):
    return struct.pack("<3I", arena, 0, size)


def request(kind, arena=0, size=BUFFER_BYTES, slot=0, timed=False, team=(0, 0)):
    return struct.pack("<I12s6I", kind, span(arena, size), slot, timed, 0, *team, 0)


def mapped(arena, contents):
    contents = contents.rstrip(b"\0")
    return request(MAP, arena) + struct.pack("<I", len(contents)) + contents


def operand(kind, *shape, offset=0, lanes=0, strides=None):
    """All of it but its buffer."""
    number, block_size, block_bytes = kind
    shape = [*shape, 1, 1, 1][:4]
    row = shape[0] // block_size * block_bytes
    strides = strides or [block_bytes, row, row * shape[1], row * shape[1] * shape[2]]
    return struct.pack("<9Q", offset, *shape, *strides), struct.pack("<3I", number, lanes, 1)


def kernel_row(op, first):
    """After HMX's rows, a matmul has one for each type and a generic one. Other ops have one."""
    index = OPS.index(op)
    rows = len(HVX_TYPES) + 1
    if index >= 2:
        return HMX_ROWS + 2 * rows + index - 2
    number = struct.unpack_from("<I", first[1])[0]
    return HMX_ROWS + index * rows + [*HVX_TYPES, number].index(number)


def step(op, out, *inputs, grid=None):
    """The output lies in the program's second buffer, and the inputs in its first."""
    text = struct.pack("<IIIff20x", OPS.index(op), 1, 2, 1e-5, 0.5)
    for layout, kind in inputs:
        text += layout + struct.pack("<I", 0) + kind
    text = text.ljust(40 + 6 * 88, b"\0") + out[0] + struct.pack("<I", 1) + out[1]
    text += struct.pack("<I12x", grid is not None)
    if grid is not None:
        text += struct.pack("<8I8x", *grid, 2, 256, 128, 1, 1) + struct.pack("<62Q", *range(62))
        text += bytes([0, 0xFF, 1, 0xFF])
    tail = struct.pack("<II5s", kernel_row(op, inputs[0]), op == "task", b"label")
    return text.ljust(1280, b"\0") + tail.ljust(48, b"\0")


def shared_object(relocation_sections=1):
    """Defines `task` and imports `qm_fail`. Its one segment is all before the sections."""
    names = b"\0task\0qm_fail\0\0\0"
    symbols = bytes(16) + struct.pack("<3I2BH", 1, 8, 0, 0, 0, 1)
    symbols += struct.pack("<3I2BH", 6, 0, 0, 0, 0, 0)
    relocations = struct.pack("<9I", 200, 2 << 8 | 34, 0, 204, 1 << 8 | 6, 4, 208, 35, 0) * 4
    body = names + symbols + relocations
    end = 84 + len(body)
    tables = [(3, 84, len(names)), (11, 100, len(symbols))]
    tables += [(4, 148, len(relocations))] * relocation_sections
    header = b"\177ELF".ljust(16, b"\0") + struct.pack("<2H5I", 3, 164, 1, 0, 52, end, 0)
    header += struct.pack("<6H", 52, 32, 1, 40, len(tables), 0)
    segment = struct.pack("<8I", 1, 0, 0, 0, end, 512, 7, 0)
    sections = b"".join(struct.pack("<2I8x2I16x", 0, *table) for table in tables)
    return header + segment + body + sections


def started(workers=1):
    return request(START, team=(workers, (16 + 32 * workers) << 10))


def loaded(module):
    parcel = b"task".ljust(128, b"\0") + module
    return mapped(MODULE, parcel) + request(LOAD, MODULE, len(parcel))


def defined(steps, indices=(1, 0, 2, 1)):
    """Runs the steps. The data begin with the indices, which serve as ids and as positions."""
    program = struct.pack("<II8x", len(steps), 2) + b"".join(steps) + span(DATA) + span(OUT)
    text = mapped(DATA, struct.pack(f"<{len(indices)}i", *indices)) + mapped(OUT, b"")
    return text + mapped(PARCEL, program) + request(DEFINE, PARCEL, slot=1)


def product(kind, depth, rows, tokens, lanes=0, offset=0):
    weights, x = operand(kind, depth, rows, lanes=lanes), operand(F32, depth, tokens)
    return step("matmul", operand(F32, rows, tokens, offset=offset), weights, x)


def attention(size, heads, positions, strides=None):
    queries, cache = operand(F32, size, heads), operand(F16, size, positions, strides=strides)
    return step("attention", queries, queries, cache, cache, operand(I32, 1))


def task(grid=None):
    return step("task", operand(F32, 8), operand(F32, 8), grid=grid)


def programs():
    rows, heads, ids = operand(F32, 40, 2), operand(F32, 16, 3, 2), operand(I32, 2)
    choices, logits = operand(I32, 2, 2), operand(F32, 3, 2)
    yield [product(Q4_0, 64, 5, 2, lanes=32), product(Q4_0, 64, 33, 2, offset=1024)]
    yield [product(Q6_K, 512, 40, 9)]
    yield [product(TQ3_1S, 320, 70, 3, lanes=32)]
    yield [product(Q4_1, 32, 3, 1, lanes=32), product(F16, 7, 3, 5)]
    experts, x = operand(Q4_0, 32, 8, 3, lanes=32), operand(F32, 32, 1, 2)
    yield [step("matmul_id", operand(F32, 8, 2, 2), experts, x, choices)]
    yield [step("get_rows", operand(F32, 64, 2), operand(Q4_0, 64, 3, lanes=32), ids)]
    yield [step("set_rows", operand(F16, 16, 4, 3), heads, ids)]
    yield [step("rms_norm", rows, rows, operand(F32, 40)), step("swiglu", rows, rows, rows)]
    yield [step("rope", heads, heads, ids, operand(F32, 6))]
    yield [step("add", rows, rows, rows), step("copy", rows, rows)]
    yield [step("route", choices, logits)]
    yield [step("mix_experts", rows, operand(F32, 40, 2, 2), logits, choices)]


def seeds(folder):
    again = request(RUN, PARCEL, slot=1, timed=True) + request(UNMAP, DATA)
    for index, steps in enumerate(programs()):
        yield started(1 + index % 2) + defined(steps) + again
    yield started(2) + defined([attention(16, 8, 600)], [599]) + again
    for grid in [None, (1, 1, 1), (5, 3, 2)]:
        yield started(2) + loaded(shared_object()) + defined([task(grid)]) + again
