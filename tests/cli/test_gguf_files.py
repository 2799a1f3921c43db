"""What the reader makes of others' files: unusual, split, damaged, or no GGUF at all."""

import os
import struct

import gguf
import numpy as np
import pytest
from support.models import finish
from support.raw_gguf import ARRAY, STRING, Tensor, build, describe, entry, header, u32_entry, write


def floats(name, count=8, **more):
    return Tensor(name, 0, (count,), bytes(4 * count), **more)


def blocks(name, type_id, block_bytes, count=16):
    return Tensor(name, type_id, (32 * count,), bytes(block_bytes * count))


def array(key, kind, count):
    return entry(key, ARRAY, struct.pack("<IQ", kind, count))


REFUSALS = {
    "is empty": b"",
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n",
    "HTML page": b"\xef\xbb\xbf\n<!DOCTYPE html><title>404</title>",
    "safetensors file": struct.pack("<Q", 2) + b"{}",
    "not a GGUF": b"GGML and more",
    "version 1 is obsolete": build(version=1),
    "version 4 is unknown": build(version=4),
    "big-endian": build(version=3 << 24),
    "tensors; the limit is 131072": header(2**63, 0),
    "entries; the limit is 16384": header(0, 2**40),
    "strings; the limit is 3000000": build(entries=[array("k", STRING, 2**61)]),
    "ends inside its header": build(entries=[array("k", 10, 2**61)]),
    "key has 1025 bytes": build(entries=[u32_entry("k" * 1025, 0)]),
    "name has 256 bytes": build([floats("t" * 256)]),
    "zero byte": build([floats("a\0b")]),
    "array of arrays": build(entries=[array("k", ARRAY, 0)]),
    "unknown value type 13": build(entries=[entry("k", 13, b"")]),
    "key 'k' appears twice": build(entries=[u32_entry(key, 1) for key in "kjk"]),
    "tensor 'a' appears twice": build([floats(name) for name in "aba"]),
    "is 48, which is not": build(entries=[u32_entry("general.alignment", 48)]),
    "is 0, which is not": build(entries=[u32_entry("general.alignment", 0)]),
    "5 dimensions": build([Tensor("t", 0, (1,) * 5, bytes(4))]),
    "'t' is too large": build([Tensor("t", 0, (2**32, 2**32, 0), b"")]),
    "not a multiple of 256": build([Tensor("t", 12, (128, 2), bytes(144))]),
    "misaligned": build([floats("a"), floats("b", offset=36)]),
    "out of order": build([floats("a", offset=32), floats("b", offset=0)]),
    "next begins after 32": build([floats("a", 16), floats("b", offset=32)]),
    "lacks 1 of its 32 bytes": build([floats("a")])[:-1],
    "45 is ambiguous": build([blocks("a", 45, 16, count=1), floats("b")]),
    "truncated, or comes from a fork": build([blocks("a", 45, 18)]),
    "truncated: tensor 'b'": build([blocks("a", 44, 16), blocks("b", 45, 20)])[:-64],
}


@pytest.mark.parametrize("words", REFUSALS)
def test_a_bad_file_is_refused_by_name(qmill, tmp_path, words):
    message = qmill.fails("inspect", write(tmp_path, REFUSALS[words]))
    assert words in message.split("file.gguf: ")[1]


def test_what_is_no_regular_file_is_refused(qmill, tmp_path):
    os.mkfifo(tmp_path / "fifo")
    assert "is a pipe" in qmill.fails("inspect", tmp_path / "fifo")
    assert "is a directory" in qmill.fails("inspect", tmp_path)
    assert "No such file" in qmill.fails("inspect", tmp_path / "absent")


def test_version_2_with_no_tensors_and_no_padding_is_read(qmill, tmp_path):
    path = write(tmp_path, build(entries=[u32_entry("k", 7)], version=2, alignment=1))
    facts = describe(qmill, path)
    assert (facts["version"], facts["metadata"], facts["tensors"]) == (2, {"k": 7}, [])


NUMBERINGS = {
    "current": ([(45, 16), (46, 20)], ["tq3_1s", "tq4_1s"]),
    "old": ([(44, 16), (45, 20)], ["tq3_1s", "tq4_1s"]),
    "old, at the end of the file": ([(45, 20)], ["tq4_1s"]),
    "a tiny tensor goes with the rest": ([(45, 20, 1), (45, 20)], ["tq4_1s", "tq4_1s"]),
    "cache type": ([(44, 17)], ["turbo4_0"]),
    "another fork": ([(45, 18), (46, 20)], ["unknown(45)", "unknown(46)"]),
    "another 42": ([(42, 9, 64), (8, 34)], ["unknown(42)", "q8_0"]),
    "never heard of": ([(777, 10), (34, 0, 0)], ["unknown(777)", "tq1_0"]),
}


@pytest.mark.parametrize("case", NUMBERINGS)
def test_sizes_settle_what_a_type_id_means(qmill, tmp_path, case):
    stored, names = NUMBERINGS[case]
    tensors = [blocks(f"t{i}", *facts) for i, facts in enumerate(stored)]
    listed = describe(qmill, write(tmp_path, build(tensors)))["tensors"]
    assert [tensor["type"] for tensor in listed] == names
    assert [tensor["bytes"] for tensor in listed] == [len(tensor.data) for tensor in tensors]


def test_type_names_and_sizes_agree_with_the_gguf_package(qmill, tmp_path):
    # That package gives Q8_1 an obsolete size.
    kinds = [kind for kind in gguf.GGML_QUANT_SIZES if kind < 42 and kind.name != "Q8_1"]
    sizes = [gguf.GGML_QUANT_SIZES[kind] for kind in kinds]
    tensors = [
        Tensor(kind.name.lower(), kind, (size, 32), bytes(32 * block_bytes))
        for kind, (size, block_bytes) in zip(kinds, sizes, strict=True)
    ]
    listed = describe(qmill, write(tmp_path, build(tensors)))["tensors"]
    assert [tensor["type"] for tensor in listed] == [tensor.name for tensor in tensors]


def write_shards(path, tensor_count):
    """Three shards, of which the first holds only metadata."""
    writer = gguf.GGUFWriter(path, "test", split_max_tensors=2, small_first_shard=True)
    for i in range(tensor_count):
        writer.add_tensor(f"t{i}", np.full(5, i, np.float32))
    finish(writer)
    return sorted(path.parent.glob(f"{path.stem}-*"))


@pytest.fixture
def shards(tmp_path):
    return write_shards(tmp_path / "modèle 1.gguf", 4)


def test_shards_read_as_one_file(qmill, shards):
    facts = describe(qmill, shards[0])
    assert facts["metadata"]["general.architecture"] == "test"
    assert [tensor["name"] for tensor in facts["tensors"]] == ["t0", "t1", "t2", "t3"]
    dumped = qmill.attempt("inspect", shards[0], "--dump", "t3").stdout
    assert dumped == np.full(5, 3, np.float32).tobytes()


def test_a_later_shard_points_to_the_first(qmill, shards):
    assert "shard 2 of 3; open the first, *-00001-of-00003" in qmill.fails("inspect", shards[1])


def test_a_renamed_first_shard_says_what_name_it_needs(qmill, shards):
    renamed = shards[0].rename(shards[0].with_name("a.gguf"))
    assert "named *-00001-of-00003.gguf" in qmill.fails("inspect", renamed)


def test_a_missing_or_misplaced_shard_is_named(qmill, shards):
    shards[1].unlink()
    assert f"{shards[1]}: shard 2 of 3 is missing" in qmill.fails("inspect", shards[0])
    shards[2].rename(shards[1])
    assert "should be shard 2 of 3, but is shard 3" in qmill.fails("inspect", shards[0])


def test_a_shard_of_another_model_is_refused(qmill, shards, tmp_path):
    write_shards(tmp_path / "other.gguf", 3)[2].replace(shards[2])
    assert "belongs to another model" in qmill.fails("inspect", shards[0])
