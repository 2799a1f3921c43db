"""The decoder, through `qmill logits`: right values, the same bits, and refusals by name."""

import resource

import numpy as np
import pytest
from support.logits import qmill_logits
from support.models import Model, nmse, read_tensors
from support.numpy_decoder import Decoder


def random_ids(count):
    return np.random.default_rng(count).integers(0, Model.vocab_size, count).tolist()


MODELS = {
    "llama": Model(),
    "llama3": Model(rope_factors=True, rope_base=5e5, tied=True),
    "biases": Model(qkv_biases=True, output_biases=True, ffn_biases=True),
    "linear": Model(rope_scaling="linear", kv_heads=4),
    "odd-sizes": Model(width=42, ffn_width=37, heads=3, kv_heads=1, vocab_size=291),
    "qwen2-yarn": Model("qwen2", rope_scaling="yarn", context=2048),
    "qwen3": Model("qwen3", head_size=40),
    "short-values": Model("qwen3", head_size=48, value_size=24),
    "long-values": Model("qwen2", head_size=16, value_size=40),
    "mixtral": Model(experts=8),
    "qwen3moe": Model("qwen3moe", experts=12, experts_used=3, ffn_width=32),
    "smollm3": Model("smollm3", layers=5),
}


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_logits_agree_with_numpy(qmill, tmp_path, model):
    ids = random_ids(150)
    logits = qmill_logits(qmill, model.write(tmp_path / "model.gguf"), ids, "-b", 64, "--strict")
    assert nmse(logits, Decoder(model, model.tensors()).logits(ids)) < 1e-8


WINDOWED = {
    "all": Model(window=20),
    "own-position": Model(window=1),
    "one-chunk": Model(window=256, context=1024),
    "past-a-chunk": Model(window=300),
    "some": Model(layers=3, window=20, window_pattern=(True, False, True)),
    "period": Model("qwen3", layers=4, window=70, window_pattern=3),
}


@pytest.mark.parametrize("model", WINDOWED.values(), ids=WINDOWED)
def test_logits_agree_with_numpy_past_the_window(qmill, tmp_path, model):
    path, ids = model.write(tmp_path / "model.gguf"), random_ids(800)
    expected = Decoder(model, model.tensors()).logits(ids)
    for batch in (1, 100, len(ids)):
        logits = qmill_logits(qmill, path, ids, "-b", batch, "--strict")
        assert nmse(logits, expected) < 1e-7, batch


def quantized(qmill, folder, model, mix):
    path = folder / f"{mix}.gguf"
    qmill("quantize", model.write(folder / "f32.gguf"), path, mix)
    return path


@pytest.mark.parametrize("mix", ["q4_0", "q4_k_m"])
def test_quantized_logits_agree_with_numpy_on_decoded_weights(qmill, tmp_path, mix):
    model, ids = Model(width=256, ffn_width=256, tied=True), random_ids(40)
    path = quantized(qmill, tmp_path, model, mix)
    expected = Decoder(model, read_tensors(path)).logits(ids)
    assert nmse(qmill_logits(qmill, path, ids), expected) < 2e-3


SETTINGS = [
    ["-t", 2, "-b", 1],
    ["-t", 3, "-b", 5],
    ["-t", 7, "-b", 530],
    ["-t", 1, "-b", 5, "--no-repack"],
    ["-t", 2, "-b", 530, "--no-repack"],
    ["-t", 7, "-b", 530, "--scratch", "256K"],
    ["-t", 2, "-b", 1, "--scratch", "256K", "--no-repack"],
]


@pytest.mark.parametrize("experts", [0, 4], ids=["dense", "experts"])
@pytest.mark.parametrize("mix", ["f16", "q5_0", "q4_k_m", "tq4_1s"])
def test_logits_have_the_same_bits_however_they_are_computed(qmill, tmp_path, mix, experts):
    model = Model(width=256, ffn_width=256, context=1024, experts=experts, tied=not experts)
    path, ids = quantized(qmill, tmp_path, model, mix), random_ids(530)
    expected = qmill_logits(qmill, path, ids, "-t", 1, "-b", len(ids))
    assert np.isfinite(expected).all() and expected.std() > 0.1
    for options in SETTINGS:
        logits = qmill_logits(qmill, path, ids, *options)
        assert np.array_equal(logits.view(np.uint32), expected.view(np.uint32)), options


def refusal(qmill, path, ids="1,2,3", **options):
    """The complaint of a run that must fail and leave no file behind."""
    out = path.parent / "out.f32"
    message = qmill.fails("logits", "-m", path, "--ids", ids, "--out", out, **options)
    assert list(path.parent.iterdir()) == [path]
    return message


@pytest.mark.parametrize(
    ("name", "shape", "complaint"),
    [
        ("blk.1.attn_k.weight", (48, 64), "has the shape [64, 48, 1]"),
        ("output_norm.weight", (63,), "calls for [64, 1, 1]"),
        ("blk.1.ffn_down.weight", None, "has no tensor"),
        ("token_embd.weight", None, "has no tensor"),
        ("blk.0.attn_sinks.weight", (4,), "has no place"),
        ("blk.2.attn_norm.weight", (64,), "has no place"),
    ],
)
def test_a_wrong_missing_or_foreign_tensor_is_named(qmill, tmp_path, name, shape, complaint):
    values = shape and np.ones(shape, np.float32)
    message = refusal(qmill, Model().write(tmp_path / "model.gguf", tensors={name: values}))
    assert name in message and complaint in message


@pytest.mark.parametrize(
    ("model", "metadata", "complaint"),
    [
        (Model("gemma2"), {}, "architecture 'gemma2'"),
        (Model(rope_scaling="longrope"), {}, "RoPE scaling 'longrope'"),
        (Model(), {"llama.block_count": None}, "llama.block_count"),
        (Model(), {"llama.attention.head_count_kv": 3}, "cannot share 3 KV heads"),
        (Model(), {"llama.final_logit_softcapping": 30.0}, "final_logit_softcapping"),
        (Model(window=2, window_pattern=(True,)), {}, "pattern' has 1 entries"),
        (Model(experts=4, experts_used=5), {}, "expert_used_count"),
    ],
)
def test_what_the_decoder_lacks_is_named(qmill, tmp_path, model, metadata, complaint):
    assert complaint in refusal(qmill, model.write(tmp_path / "model.gguf", metadata=metadata))


def test_a_token_outside_the_vocabulary_is_named(qmill, tmp_path):
    assert "token 288 " in refusal(qmill, Model().write(tmp_path / "model.gguf"), ids="1,288")


def test_a_full_disk_leaves_nothing(qmill, tmp_path):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    path = Model().write(tmp_path / "model.gguf")
    assert "out.f32" in refusal(qmill, path, preexec_fn=limit_files)
