"""Files past a limit are refused at once, and those within the limits take no quadratic time."""

import json
import struct

import pytest
from support.build import cmake_setting
from support.checkpoints import edit_json, stored_tensors, write_json
from support.models import Model
from support.raw_gguf import ARRAY, STRING, Tensor, build, entry, header, string, u32_entry
from support.usage import measured

MIB = 2**20
INDEX = "model.safetensors.index.json"


@pytest.fixture
def refused(qmill):
    """Checks that a command fails with these words, and cheaply."""

    def run(words, *arguments):
        result, peak, seconds = measured(qmill.path, *arguments)
        assert result.returncode == 1 and words in result.stderr, result.stderr
        print(f"{peak / 1e6:.0f} MB, {seconds:.2f} s")
        if not cmake_setting(qmill.build, "QMILL_SANITIZE"):
            assert peak < 100e6
            assert seconds < 3  # of CPU time, with room for a slow machine

    return run


def write_sparse(path, start, size):
    """A file that goes on with zeros, which take no room on the disk."""
    with path.open("wb") as file:
        file.write(start)
        file.truncate(max(size, len(start)))
    return path


def strings(key, count):
    return entry(key, ARRAY, struct.pack("<IQ", STRING, count))


def named_entries(**values):
    return [entry(f"tokenizer.ggml.{key}", STRING, string(text)) for key, text in values.items()]


def test_a_header_is_limited_by_the_memory_that_it_takes(refused, tmp_path):
    # Each string puts the next length on another page, which reading makes resident.
    path = tmp_path / "model.gguf"
    with path.open("wb") as file:
        file.write(header(0, 2) + strings("a", 2_900_000))
        file.seek(8 * 2_900_000, 1)
        file.write(strings("b", 2000))
        for _ in range(2000):
            file.write(struct.pack("<Q", 2**15))
            file.seek(2**15, 1)
        file.truncate()
    refused("the limit is 80 MiB", "inspect", path)


def test_shards_share_the_limit_on_headers(refused, tmp_path):
    for index in range(2):
        place = u32_entry("split.no", index) + u32_entry("split.count", 2)
        start = header(0, 3) + place + strings("a", 3_000_000)
        write_sparse(tmp_path / f"a-{index + 1:05}-of-00002.gguf", start, 25 * MIB)
    refused("the limit is 80 MiB", "inspect", tmp_path / "a-00001-of-00002.gguf")


@pytest.mark.parametrize("key", ["tokens", "merges"])
def test_a_vocabulary_is_limited(refused, tmp_path, key):
    entries = named_entries(model="gpt2", pre="gpt-2")
    if key == "merges":
        entries.append(strings("tokenizer.ggml.tokens", 1) + string("a"))
    entries.append(strings(f"tokenizer.ggml.{key}", 2**21 + 1))
    path = write_sparse(tmp_path / "a.gguf", header(0, len(entries)) + b"".join(entries), 17 * MIB)
    refused(f"{key}' has 2097153 strings; the limit is", "tokenize", "-m", path, "-p", "a")


def test_a_chat_template_is_limited(refused, tmp_path):
    path = Model(tokenizer="bpe", chat_template="a" * (2**18 + 1)).write(tmp_path / "a.gguf")
    refused("the limit is 262144", "run", "-m", path, "-p", "a")


@pytest.mark.parametrize(
    ("key", "value", "words"),
    [
        ("block_count", 4097, "from 1 to 4096"),
        ("block_count", 4096, "no tensor 'blk.2.attn_norm.weight'"),
        ("expert_count", 4097, "from 0 to 4096"),
        ("embedding_length", 2**20 + 1, "from 1 to 1048576"),
        ("feed_forward_length", 2**20, "metadata calls for"),
        ("context_length", 2**31 - 1, "a context holds at most 16777216"),
    ],
)
def test_metadata_alone_gets_no_memory(refused, tmp_path, key, value, words):
    path = Model(tokenizer="bpe").write(tmp_path / "a.gguf", metadata={f"llama.{key}": value})
    refused(words, "run", "-m", path, "-p", "a", "-c", "0")


def test_the_most_entries_are_copied_in_no_quadratic_time(refused, tmp_path):
    entries = [u32_entry(f"{index:01024}", 0) for index in range(16384)]
    (tmp_path / "a.gguf").write_bytes(build([Tensor("t", 0, (1,), bytes(4))], entries))
    refused("at most 16384 entries", "quantize", tmp_path / "a.gguf", tmp_path / "b.gguf", "f16")


def filled(unit, count):
    return lambda path: path.write_bytes(b'{"a":[' + unit * count + b"0]}")


def long_header(path):
    write_sparse(path, struct.pack("<Q", 80 * MIB + 1) + b"{", 81 * MIB)


def many_shards(path):
    (path.parent / "model.safetensors").unlink()
    write_json(path, {"weight_map": {str(index): str(index) for index in range(4097)}})


def crowded_shards(path):
    (path.parent / "model.safetensors").unlink()
    write_json(path, {"weight_map": {"a": "a", "b": "b"}})
    text = b'{"__metadata__":[' + b"0," * 3_000_000 + b"0]}"
    for name in "ab":
        (path.parent / name).write_bytes(struct.pack("<Q", len(text)) + text)


def huge_sentencepiece(path):
    (path.parent / "tokenizer.json").unlink()
    write_sparse(path, b"", 32 * MIB + 1)


def long_token(path):
    edit_json(path, added_tokens=[{"id": 280, "content": "a" * 2049}])


FOLDERS = [
    ("config.json", lambda path: write_sparse(path, b"{", 16 * MIB + 1), "the limit is 16 MiB"),
    ("config.json", filled(b"{},", 250_000), "values; the limit is 500000"),
    ("config.json", filled(b"[", 63), "nests 65 deep; the limit is 64"),
    ("config.json", lambda path: edit_json(path, num_hidden_layers=4097), "the limit is 4096"),
    ("config.json", lambda path: edit_json(path, vocab_size=2**21 + 1), "the limit is 2097152"),
    ("tokenizer.json", lambda path: write_sparse(path, b"{", 2**32), "the limit is 80 MiB"),
    ("tokenizer.json", lambda path: write_sparse(path, b'{"', 80 * MIB), "the limit is 8 MiB"),
    ("tokenizer.json", filled(b"[],", 2_500_000), "values; the limit is 5000000"),
    ("tokenizer.json", long_token, "2049 bytes long; the limit is 2048"),
    ("tokenizer.model", huge_sentencepiece, "the limit is 32 MiB"),
    ("chat_template.jinja", lambda path: write_sparse(path, b"a", 2**32), "the limit is 262144"),
    ("model.safetensors", long_header, "the limit is 80 MiB"),
    (INDEX, many_shards, "too many shards; the limit is 4096"),
    (INDEX, crowded_shards, "b, with the files before it, holds"),
]


@pytest.mark.parametrize(("file", "write", "words"), FOLDERS, ids=[case[2] for case in FOLDERS])
def test_each_file_of_a_folder_is_limited(refused, folder, tmp_path, file, write, words):
    write(folder / file)
    refused(words, "quantize", folder, tmp_path / "out.gguf", "q8_0")


def test_brackets_in_strings_do_not_count_as_nesting(quantize, folder):
    edit_json(folder / "config.json", comment='\\"' + "[{" * 100 + "\\", more="[" * 100)
    assert quantize(folder).exists()


def test_tensors_that_share_their_bytes_cannot_multiply_a_file(refusal, folder):
    tensors = stored_tensors(Model())
    entries = {
        name: {"dtype": "F32", "shape": values.shape, "data_offsets": [0, values.nbytes]}
        for name, values in tensors.items()
    }
    text = json.dumps(entries).encode()
    data = bytes(max(values.nbytes for values in tensors.values()))
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + data)
    assert "its tensors overlap" in refusal(folder)
