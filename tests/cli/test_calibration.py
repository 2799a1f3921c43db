"""qmill imatrix, quantize --imatrix and quantize --calibrate, against a decoder in NumPy."""

import struct
from collections import defaultdict
from dataclasses import replace

import gguf
import numpy as np
import pytest
from support.checkpoints import write_folder
from support.models import Model, read_tensors, read_types
from support.numpy_decoder import Decoder
from support.text import english, tokenize

# Few tokens occur, so the inputs are far from white. Rows of 512 take two spans of feedback.
MODEL = Model(width=256, ffn_width=512, tokenizer="bpe", context=512)
EXPERTS = replace(MODEL, layers=1, width=64, ffn_width=64, experts=4)
CHUNK = 512


class Watcher(Decoder):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.inputs = defaultdict(list)

    def linear(self, name, x):
        self.inputs[name + ".weight"].append(x)
        return super().linear(name, x)


@pytest.fixture(scope="module")
def place(tmp_path_factory):
    folder = tmp_path_factory.mktemp("calibration")
    (folder / "text").write_text(english()[:1200])
    MODEL.write(folder / "model.gguf")
    return folder


@pytest.fixture(scope="module")
def inputs(qmill, place):
    ids = tokenize(qmill, place / "model.gguf", (place / "text").read_text(), "--add-special")
    watcher = Watcher(MODEL, MODEL.tensors())
    for first in range(0, len(ids) - CHUNK + 1, CHUNK):
        watcher.logits(ids[first : first + CHUNK])
    return {name: np.concatenate(rows) for name, rows in watcher.inputs.items()}


def make_importance(qmill, model, text, *options):
    path = model.with_suffix(".imatrix")
    qmill("imatrix", "-m", model, "-f", text, "-o", path, *options)
    return path


@pytest.fixture(scope="module")
def importance(qmill, place):
    return make_importance(qmill, place / "model.gguf", place / "text")


def entries_of(path):
    return {tensor.name: np.array(tensor.data) for tensor in gguf.GGUFReader(path).tensors}


def legacy_bytes(path):
    sums = {name: values for name, values in entries_of(path).items() if "in_sum2" in name}
    data = struct.pack("<i", len(sums))
    for name, values in sums.items():
        tensor = name.removesuffix(".in_sum2").encode()
        data += struct.pack(f"<i{len(tensor)}sii", len(tensor), tensor, 1, values.size)
        data += values.tobytes()
    return data


def test_an_importance_matrix_has_the_sums_of_the_squares(importance, inputs):
    entries = entries_of(importance)
    assert len(entries) == 2 * len(inputs)
    for name, rows in inputs.items():
        np.testing.assert_allclose(entries[f"{name}.in_sum2"].ravel(), (rows**2).sum(0), rtol=5e-3)
        assert entries[f"{name}.counts"] == len(rows) == 2 * CHUNK


def test_a_long_text_is_summed_in_turns_or_cut(qmill, place, tmp_path):
    model = replace(MODEL, width=64, ffn_width=64).write(tmp_path / "narrow.gguf")
    (tmp_path / "text").write_text("a" * 160 * CHUNK)
    short, long = (
        entries_of(make_importance(qmill, model, tmp_path / "text", "--chunks", chunks))
        for chunks in (2, 34)
    )
    for name, values in short.items():
        np.testing.assert_allclose(long[name], 17 * values, rtol=0.01)
    command = ["quantize", model, tmp_path / "out.gguf", "q4_0", "--calibrate", tmp_path / "text"]
    assert b"only the first 128 of the text's 160 chunks" in qmill.attempt(*command).stderr


def test_a_model_that_gives_nan_leaves_the_old_matrix(qmill, place, tmp_path):
    spoilt = {"blk.0.ffn_up.weight": MODEL.tensors()["blk.0.ffn_up.weight"] * np.nan}
    model = MODEL.write(tmp_path / "nan.gguf", tensors=spoilt)
    (tmp_path / "out").write_text("old")
    result = qmill.attempt("imatrix", "-m", model, "-f", place / "text", "-o", tmp_path / "out")
    assert result.returncode == 1 and b"infinity before 'blk.0.ffn_down.weight'" in result.stderr
    assert (tmp_path / "out").read_text() == "old"


def test_the_output_cannot_be_the_guide(qmill, place, importance):
    for way, guide in [("--imatrix", importance), ("--calibrate", place / "text")]:
        before = guide.read_bytes()
        qmill.fails("quantize", place / "model.gguf", guide, "q4_0", way, guide)
        assert guide.read_bytes() == before


@pytest.mark.parametrize(
    ("kind", "words"), [("f16", b"changes nothing"), ("tq4_1s", b"nothing for")]
)
def test_a_matrix_that_is_of_no_use_is_warned_of(qmill, place, importance, tmp_path, kind, words):
    command = ["quantize", place / "model.gguf", tmp_path / "out.gguf", kind]
    assert words in qmill.attempt(*command, "--imatrix", importance).stderr


TYPES = "q4_0 q4_1 q5_0 q8_0 q2_k q3_k q4_k q6_k iq4_nl iq4_xs mxfp4 tq3_1s tq4_1s"
TYPES += " iq3_s iq3_xxs iq2_s iq2_xs"


@pytest.mark.parametrize("kind", TYPES.split())
def test_calibration_lowers_the_error_of_each_product(qmill, place, importance, inputs, kind):
    def errors(*options):
        chosen = ["--tensor-type", f"blk.1.(attn_v|ffn_down)|^output={kind}"]
        command = ["quantize", place / "model.gguf", place / "out.gguf", "f32", *chosen, *options]
        assert qmill.attempt(*command).returncode == 0
        qmill("quantize", place / "out.gguf", place / "back.gguf", "f32")
        written, source = read_tensors(place / "back.gguf"), MODEL.tensors()
        names = ["blk.1.attn_v.weight", "blk.1.ffn_down.weight", "output.weight"]
        return np.array([((inputs[n] @ (written[n] - source[n]).T) ** 2).sum() for n in names])

    plain, weighed = errors(), errors("--imatrix", importance)
    assert (weighed <= plain * 1.02).all() and (
        kind.startswith("tq") or weighed.sum() < plain.sum()
    )
    assert (errors("--calibrate", place / "text") < 0.85 * weighed).all()


@pytest.mark.parametrize("kind", ["q4_k_m", "iq3_xxs"])
def test_the_threads_do_not_change_the_file(qmill, place, tmp_path, kind):
    files = []
    for threads in (1, 3):
        options = ["--calibrate", place / "text", "--chunks", 1, "-t", threads]
        qmill("quantize", place / "model.gguf", tmp_path / "out.gguf", kind, *options)
        files.append((tmp_path / "out.gguf").read_bytes())
    assert files[0] == files[1]


def test_a_folder_is_calibrated_and_leaves_no_other_file(qmill, place, tmp_path):
    folder = write_folder(tmp_path / "folder", replace(MODEL, width=64, ffn_width=64))
    command = ["quantize", folder, tmp_path / "out.gguf", "q4_0"]
    qmill(*command)
    plain = read_tensors(tmp_path / "out.gguf")
    qmill(*command, "--calibrate", place / "text", env={"TMPDIR": str(tmp_path)})
    name = "blk.1.ffn_up.weight"
    assert 0 < np.abs(read_tensors(tmp_path / "out.gguf")[name] - plain[name]).mean() < 0.02
    assert sorted(path.name for path in tmp_path.iterdir()) == ["folder", "out.gguf"]


def test_both_formats_give_the_same_experts(qmill, quantize, place, tmp_path):
    model = EXPERTS.write(tmp_path / "experts.gguf")
    importance = make_importance(qmill, model, place / "text")
    counts = entries_of(importance)["blk.0.ffn_down_exps.weight.counts"]
    assert counts.size == EXPERTS.experts and counts.sum() == 2 * CHUNK * EXPERTS.experts_used
    (tmp_path / "old.dat").write_bytes(legacy_bytes(importance))
    wanted = quantize(model, "q4_0", "--imatrix", importance).read_bytes()
    assert quantize(model, "q4_0", "--imatrix", tmp_path / "old.dat").read_bytes() == wanted
    assert quantize(model, "q4_0").read_bytes() != wanted
    fused = legacy_bytes(importance).replace(
        b"\x18\0\0\0blk.0.ffn_up_", b"\x1d\0\0\0blk.0.ffn_gate_up_"
    )
    (tmp_path / "fused.dat").write_bytes(fused)
    assert b"gate_up" in fused
    assert quantize(model, "q4_0", "--imatrix", tmp_path / "fused.dat").read_bytes() == wanted


@pytest.mark.parametrize("way", ["--imatrix", "legacy", "--calibrate"])
def test_an_expert_that_no_token_reached_is_warned_of(qmill, quantize, place, tmp_path, way):
    router = {"blk.0.ffn_gate_inp.weight": np.zeros((EXPERTS.experts, EXPERTS.width), np.float32)}
    model = EXPERTS.write(tmp_path / "experts.gguf", tensors=router)
    guide = (
        place / "text" if way == "--calibrate" else make_importance(qmill, model, place / "text")
    )
    if way == "legacy":
        guide.write_bytes(legacy_bytes(guide))
        way = "--imatrix"
    result = qmill.attempt("quantize", model, tmp_path / "guided.gguf", "q4_0", way, guide)
    assert result.returncode == 0 and b"no token reached 2 of the 4 experts" in result.stderr
    name = "blk.0.ffn_down_exps.weight"
    same = (
        read_tensors(tmp_path / "guided.gguf")[name] == read_tensors(quantize(model, "q4_0"))[name]
    )
    assert same.all(axis=(1, 2)).tolist() == [False, False, True, True]


@pytest.mark.parametrize(
    ("other", "words"),
    [(replace(MODEL, width=64), "which needs 64"), (replace(MODEL, layers=1), "has no 'blk.1.")],
)
def test_a_matrix_for_another_model_is_refused(refusal, importance, tmp_path, other, words):
    message = refusal(other.write(tmp_path / "other.gguf"), "q4_0", "--imatrix", importance)
    assert "for another model" in message and words in message


def test_a_matrix_for_fewer_layers_is_warned_of(qmill, importance, tmp_path):
    model = replace(MODEL, layers=8).write(tmp_path / "deep.gguf")
    result = qmill.attempt(
        "quantize", model, tmp_path / "out.gguf", "q4_0", "--imatrix", importance
    )
    assert result.stderr.count(b"nothing is known of the inputs of 'blk.2.") == 1
    assert read_types(tmp_path / "out.gguf")["blk.0.ffn_down.weight"] == "q4_1"


def test_a_damaged_matrix_is_refused(refusal, place, importance, tmp_path):
    whole = legacy_bytes(importance)
    for data, words in [
        (whole[:-1], "cut short"),
        (whole[:-4] + struct.pack("<f", float("nan")), "not finite"),
        (bytes(4), "no entries"),
        (b"Some text, by mistake.", "no importance matrix"),
        ((place / "model.gguf").read_bytes(), "another kind"),
    ]:
        (tmp_path / "bad").write_bytes(data)
        assert words in refusal(place / "model.gguf", "q4_0", "--imatrix", tmp_path / "bad")


def test_a_short_text_is_refused_or_warned_of(qmill, refusal, place, tmp_path):
    (tmp_path / "short").write_text("Hello")
    message = refusal(place / "model.gguf", "q4_0", "--calibrate", tmp_path / "short")
    assert "fewer than one chunk of 512" in message
    message = refusal(place / "model.gguf", "q4_0", "--calibrate", place / "model.gguf")
    assert "plain text" in message
    command = ["imatrix", "-m", place / "model.gguf", "-f", place / "text", "-o", tmp_path / "out"]
    assert b"1024 tokens are too few" in qmill.attempt(*command).stderr


def test_the_smallest_types_ask_for_calibration(qmill, place, tmp_path):
    result = qmill.attempt("quantize", place / "model.gguf", tmp_path / "out.gguf", "iq2_xs")
    assert result.returncode == 0 and b"poor without" in result.stderr
