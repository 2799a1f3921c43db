"""qmill quantize on GGUF files: types, mixes, the report, and what a failure leaves."""

import fcntl
import resource
import signal
import subprocess
import termios
import time
from dataclasses import replace
from pathlib import Path

import gguf
import numpy as np
import pytest
from support.models import Model, nmse, read_metadata, read_tensors, read_types

WIDE = Model(width=256, ffn_width=256, layers=1, tokenizer="bpe")

# The relative error on Gaussian weights, with a little room.
ERRORS = {
    "f32": 0, "f16": 3e-4, "bf16": 2e-3, "q8_0": 0.006, "q6_k": 0.02, "q5_0": 0.045, "q5_1": 0.04,
    "q5_k": 0.04, "q4_0": 0.09, "q4_1": 0.08, "q4_k": 0.075, "iq4_nl": 0.08, "iq4_xs": 0.08,
    "mxfp4": 0.12, "q3_k": 0.16, "q2_k": 0.31, "tq4_1s": 0.09, "tq3_1s": 0.18,
    "iq3_s": 0.17, "iq3_xxs": 0.215, "iq2_xs": 0.32,
}  # fmt: skip


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return WIDE.write(tmp_path_factory.mktemp("source") / "wide.gguf")


def rows(report):
    """A report's lines for tensors, as {name: (type, MiB, error)}."""
    lines = [line.split() for line in report.splitlines() if ".weight" in line]
    return {name: (kind, float(size), float(error)) for name, kind, size, error, *_ in lines}


@pytest.mark.parametrize("kind", ERRORS)
def test_every_type_is_written_with_the_error_that_is_reported(qmill, source, tmp_path, kind):
    report = rows(qmill("quantize", source, tmp_path / "q.gguf", kind.upper(), "--pure"))
    qmill("quantize", tmp_path / "q.gguf", tmp_path / "back.gguf", "f32")
    decoded = read_tensors(tmp_path / "back.gguf")
    for name, values in WIDE.tensors().items():
        written, _, error = report[name]
        assert written == (kind if values.ndim == 2 else "f32")
        assert error == pytest.approx(nmse(decoded[name], values) ** 0.5, abs=1e-6)
        assert error <= ERRORS[kind]


def test_the_help_lists_types_that_all_work(qmill, tmp_path):
    listed = qmill("quantize", "--help").split("Types:\n")[1].splitlines()[:-1]
    kinds = " ".join(listed).split()
    assert len(kinds) == 30
    source = Model(layers=1).write(tmp_path / "in.gguf")
    for kind in kinds:
        qmill("quantize", source, tmp_path / "out.gguf", kind)


def test_q4_k_m_gives_more_bits_to_the_favoured_layers(quantize, tmp_path):
    model = replace(WIDE, layers=8, heads=2, kv_heads=1, head_size=16, tied=True)
    types = read_types(quantize(model.write(tmp_path / "in.gguf"), "q4_k_m"))
    for part in ("attn_v", "ffn_down"):
        assert [i for i in range(8) if types[f"blk.{i}.{part}.weight"] == "q6_k"] == [0, 3, 6, 7]
    assert types["token_embd.weight"] == "q6_k"
    assert types["blk.0.attn_q.weight"] == types["blk.1.attn_v.weight"] == "q4_k"


def test_mxfp4_moe_is_for_the_experts_alone(quantize, tmp_path):
    types = read_types(quantize(Model(experts=4).write(tmp_path / "in.gguf"), "mxfp4_moe"))
    parts = ["ffn_up_exps", "attn_q", "ffn_gate_inp"]
    assert [types[f"blk.0.{part}.weight"] for part in parts] == ["mxfp4", "q8_0", "f32"]


def test_rows_that_do_not_fit_take_a_stand_in_and_say_so(qmill, tmp_path):
    source = Model(ffn_width=100).write(tmp_path / "in.gguf")
    report = qmill("quantize", source, tmp_path / "out.gguf", "q4_k_s")
    types = read_types(tmp_path / "out.gguf")
    parts = ["blk.0.attn_q", "blk.0.attn_v", "output", "blk.0.ffn_down"]
    assert [types[f"{part}.weight"] for part in parts] == ["q5_0", "q5_1", "q8_0", "f16"]
    assert "rows of 100 do not fit q4_k" in report


def test_the_first_matching_pattern_wins(quantize, source):
    patterns = ["--tensor-type", r"attn_[qk]\.=Q8_0", "--tensor-type", "attn=f16"]
    types = read_types(quantize(source, "q4_0", *patterns))
    parts = ["attn_k", "attn_v", "attn_norm", "ffn_up"]
    assert [types[f"blk.0.{part}.weight"] for part in parts] == ["q8_0", "f16", "f32", "q4_0"]


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (["q4_z"], 2, "unknown type 'q4_z'"),
        (["q8_0", "--tensor-type", "attn_q"], 2, "PATTERN=TYPE"),
        (["q8_0", "--tensor-type", "attn_q=i32"], 2, "PATTERN=TYPE"),
        (["q8_0", "--tensor-type", "q_proj=f16"], 1, "'q_proj' matches no weight matrix"),
        (["q8_0", "--tensor-type", "attn_(=f16"], 1, "not a regular expression"),
    ],
)
def test_a_wrong_type_or_pattern_is_an_error(refusal, source, arguments, code, words):
    assert words in refusal(source, *arguments, code=code)


def test_metadata_is_kept_and_the_file_type_is_set(quantize, source):
    before, after = read_metadata(source), read_metadata(quantize(source, "q5_k_m"))
    assert after == before | {"general.file_type": 17, "general.quantization_version": 2}


def test_the_bytes_do_not_depend_on_the_threads(quantize, tmp_path):
    source = Model(vocab_size=20000, tied=True).write(tmp_path / "in.gguf")  # several batches
    files = {quantize(source, "q8_0", "-t", threads).read_bytes() for threads in (1, 2, 7)}
    assert len(files) == 1


def test_a_split_source_is_joined_and_its_shards_are_protected(qmill, quantize, source, tmp_path):
    WIDE.write(tmp_path / "split.gguf", split_max_tensors=8)
    first, second = sorted(tmp_path.glob("split-*"))
    assert "part of the source" in qmill.fails("quantize", first, second, "q8_0")
    assert quantize(first, "q8_0").read_bytes() == quantize(source, "q8_0").read_bytes()


def test_the_output_cannot_be_the_source_under_any_name(qmill, tmp_path):
    source = Model().write(tmp_path / "in.gguf")
    before = source.read_bytes()
    (tmp_path / "link.gguf").symlink_to(source)
    for output in (source, tmp_path / "link.gguf"):
        assert "part of the source" in qmill.fails("quantize", source, output, "q8_0")
    assert source.read_bytes() == before


@pytest.mark.parametrize(("kind", "value"), [("q8_0", np.nan), ("bf16", np.inf), ("f16", 1e6)])
def test_a_value_that_the_type_cannot_hold_names_its_tensor(refusal, tmp_path, kind, value):
    name = "blk.1.ffn_up.weight"
    values = Model().tensors()[name]
    values[5, 7] = value
    assert name in refusal(Model().write(tmp_path / "in.gguf", tensors={name: values}), kind)


@pytest.mark.parametrize("value", [np.nan, -np.inf])
def test_a_norm_that_is_copied_is_checked_too(refusal, tmp_path, value):
    name = "blk.1.ffn_norm.weight"
    model = Model(width=1056, layers=2, head_size=16)  # a row of more than one piece
    values = model.tensors()[name]
    values[-1] = value
    message = refusal(model.write(tmp_path / "in.gguf", tensors={name: values}))
    assert name in message and "not finite" in message


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize(
    ("kind", "scale_at"), [("f16", 0), ("q8_0", 0), ("q4_1", 2), ("q4_k", 2), ("q6_k", 208)]
)
def test_a_bad_scale_in_a_block_that_is_copied_names_its_tensor(
    quantize, refusal, source, kind, scale_at, value
):
    path = quantize(source, kind, "--pure")
    tensor = next(t for t in gguf.GGUFReader(path).tensors if "ffn_up" in t.name)
    with path.open("r+b") as file:
        file.seek(tensor.data_offset + scale_at)
        file.write(np.float16(value).tobytes())
    assert tensor.name in refusal(path, kind, "--pure")


def test_a_truncated_source_is_refused(refusal, source, tmp_path):
    (tmp_path / "cut.gguf").write_bytes(source.read_bytes()[:-1000])
    assert "truncated" in refusal(tmp_path / "cut.gguf")


def test_a_full_disk_leaves_nothing(refusal, source):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    assert "out.gguf" in refusal(source, preexec_fn=limit_file_size)


INTERRUPTED = (130, b"qmill: interrupted; nothing was written\n")


def wait_for_a_full_pipe(process):
    """Its main thread is then asleep, and has written nothing since the last look."""
    earlier = None
    while process.poll() is None:
        state = Path(f"/proc/{process.pid}/stat").read_text().rsplit(")")[-1].split()[0]
        waiting = fcntl.ioctl(process.stdout, termios.FIONREAD, bytes(4))
        if state == "S" and waiting == earlier:
            return
        earlier = waiting
        time.sleep(0.05)


@pytest.mark.parametrize("blocked", [False, True])
@pytest.mark.parametrize(
    ("stop", "ending"),
    [
        (signal.SIGINT, INTERRUPTED),
        (signal.SIGTERM, INTERRUPTED),
        (signal.SIGHUP, INTERRUPTED),
        (signal.SIGKILL, (-signal.SIGKILL, b"")),
    ],
)
def test_a_signal_leaves_the_earlier_output_as_it_was(qmill, tmp_path, stop, ending, blocked):
    # The report overfills its pipe, so qmill cannot finish before the signal comes.
    source = Model(layers=250, width=32, ffn_width=32).write(tmp_path / "in.gguf")
    output = tmp_path / "out.gguf"
    output.write_text("earlier")
    command = [qmill.path, "quantize", source, output, "q8_0"]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),  # in case of nohup
    ) as process:
        process.stdout.readline()
        if blocked:
            wait_for_a_full_pipe(process)
        process.send_signal(stop)
        if blocked:
            process.wait(60)  # with the pipe still full
        _, message = process.communicate(timeout=60)
    assert (process.returncode, message) == ending
    assert output.read_text() == "earlier"
    assert sorted(tmp_path.iterdir()) == [source, output]
