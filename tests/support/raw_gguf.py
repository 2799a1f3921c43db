"""Builds GGUF files byte by byte, including ones that no proper writer would."""

import json
import struct
from dataclasses import dataclass

U32, F32, STRING, ARRAY = 4, 6, 8, 9
INTEGERS = {"B": 0, "b": 1, "H": 2, "h": 3, "I": 4, "i": 5, "Q": 10, "q": 11}


def string(text):
    data = text if isinstance(text, bytes) else text.encode()
    return struct.pack("<Q", len(data)) + data


def entry(key, kind, value):
    return string(key) + struct.pack("<I", kind) + value


def u32_entry(key, number):
    return entry(key, U32, struct.pack("<I", number))


@dataclass
class Tensor:
    name: str
    type: int
    shape: tuple
    data: bytes
    offset: int | None = None


def header(tensor_count, entry_count, version=3):
    return b"GGUF" + struct.pack("<IQQ", version, tensor_count, entry_count)


def build(tensors=(), entries=(), version=3, alignment=32):
    head = header(len(tensors), len(entries), version) + b"".join(entries)
    data = b""
    for tensor in tensors:
        dims = len(tensor.shape)
        offset = len(data) if tensor.offset is None else tensor.offset
        head += string(tensor.name)
        head += struct.pack(f"<I{dims}QIQ", dims, *tensor.shape, tensor.type, offset)
        data += tensor.data + bytes(-len(tensor.data) % alignment)
    return head + bytes(-len(head) % alignment) + data


def entries_of(model, integer="I"):
    """A Model's metadata, with integers of this `struct` type."""
    entries = []
    for key, value in ({"general.architecture": model.architecture} | model.metadata()).items():
        if isinstance(value, str):
            entries.append(entry(key, STRING, string(value)))
        elif isinstance(value, float):
            entries.append(entry(key, F32, struct.pack("<f", value)))
        elif value is not None:
            entries.append(entry(key, INTEGERS[integer], struct.pack(f"<{integer}", value)))
    return entries


def raw_model(model, integer="I", odd=False):
    """A Model of F32 tensors, perhaps at odd offsets."""
    entries = entries_of(model, integer)
    tensors = [
        Tensor(name, 0, values.shape[::-1], values.tobytes())
        for name, values in model.tensors().items()
    ]
    if not odd:
        return build(tensors, entries)
    entries.append(u32_entry("general.alignment", 1))
    files = (build(tensors, [*entries, u32_entry(key, 0)], alignment=1) for key in ("x", "xx"))
    return next(file for file in files if len(file) % 2 == 1)


def write(folder, contents):
    path = folder / "file.gguf"
    path.write_bytes(contents)
    return path


def describe(qmill, path):
    """What `qmill inspect` says, parsed as strict JSON."""

    def refuse(word):
        raise ValueError(f"{word} is not JSON")

    return json.loads(qmill("inspect", path, "-o", "json"), parse_constant=refuse)
