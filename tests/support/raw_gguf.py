"""Builds GGUF files byte by byte, including ones that no proper writer would."""

import json
import struct
from dataclasses import dataclass

U32, F32, STRING, ARRAY = 4, 6, 8, 9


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


def write(folder, contents):
    path = folder / "file.gguf"
    path.write_bytes(contents)
    return path


def describe(qmill, path):
    """What `qmill inspect` says, parsed as strict JSON."""

    def refuse(word):
        raise ValueError(f"{word} is not JSON")

    return json.loads(qmill("inspect", path, "-o", "json"), parse_constant=refuse)
