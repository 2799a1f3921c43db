"""The output of qmill inspect."""

import os
import pty
import struct
import subprocess

import gguf
import numpy as np
import pytest
from support.models import finish
from support.raw_gguf import F32, STRING, Tensor, build, describe, entry, string, write

VALUES = {
    "uint8": 255,
    "int8": -128,
    "uint16": 65535,
    "int16": -32768,
    "uint32": 2**32 - 1,
    "int32": -(2**31),
    "uint64": 2**64 - 1,
    "int64": -(2**63),
    "float32": 0.15625,
    "float64": 0.1 + 0.2,
    "bool": True,
    "string": 'say "é" \\ 😀' * 20,
    "array": [f"token {i}" for i in range(100)],
}


@pytest.fixture
def sample(tmp_path):
    path = tmp_path / "sample.gguf"
    writer = gguf.GGUFWriter(path, "test")
    for kind, value in VALUES.items():
        getattr(writer, f"add_{kind}")(kind, value)
    writer.add_tensor("matrix", np.ones((3, 64), np.float16))
    writer.add_tensor("ids", np.arange(5, dtype=np.int32))
    finish(writer)
    return path


def test_json_holds_every_value_exactly(qmill, sample):
    def usable(answer):
        return {"supported": answer, "readable": answer}

    assert describe(qmill, sample) == {
        "version": 3,
        "parameters": 197,
        "bytes": 404,
        "metadata": {"general.architecture": "test", **VALUES},
        "tensors": [
            {"name": "matrix", "type": "f16", "shape": [64, 3], "bytes": 384} | usable(True),
            {"name": "ids", "type": "i32", "shape": [5], "bytes": 20} | usable(False),
        ],
    }


def test_text_gives_a_short_line_to_each_entry_and_tensor(qmill, sample):
    lines = [" ".join(line.split()) for line in qmill("inspect", sample).splitlines()]
    assert "uint64 u64 18446744073709551615" in lines
    assert "matrix f16 384 bytes 64 x 3" in lines
    assert any(line.startswith('array string[100] "token 0", ') for line in lines)
    assert max(map(len, lines)) < 100


def test_no_bytes_break_the_json_or_reach_the_terminal(qmill, tmp_path):
    nasty = b"\x1b[2J\r\x7f\xc2\x9b\xff\xed\xa0\x80\xe2\x82"
    entries = [
        entry(nasty, STRING, string(nasty + b"\0")),
        entry("nan", F32, struct.pack("<f", float("nan"))),
    ]
    path = write(tmp_path, build([Tensor(nasty, 0, (1,), bytes(4))], entries))
    replaced = "\x1b[2J\r\x7f\x9b" + "\ufffd" * 6
    assert describe(qmill, path)["metadata"] == {replaced: replaced + "\0", "nan": None}
    for output in ("text", "json"):
        assert qmill("inspect", path, "-o", output).replace("\n", "").isprintable()


def test_dump_names_what_it_cannot_find_or_decode(qmill, sample):
    assert "no tensor 'absent'" in qmill.fails("inspect", sample, "--dump", "absent")
    assert "type i32" in qmill.fails("inspect", sample, "--dump", "ids")
    assert "together" in qmill.fails("inspect", sample, "--dump", "ids", "-o", "json", code=2)


def test_dump_refuses_a_terminal(qmill, sample):
    screen, terminal = pty.openpty()
    command = [qmill.path, "inspect", sample, "--dump", "matrix"]
    result = subprocess.run(command, stdout=terminal, stderr=subprocess.PIPE, check=False)
    os.close(screen)
    os.close(terminal)
    assert result.returncode == 2 and b"redirect" in result.stderr
