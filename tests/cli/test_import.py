"""qmill quantize on Hugging Face folders: weights and config.json."""

import json
from dataclasses import replace

import numpy as np
import pytest
from support.checkpoints import (
    config,
    edit_json,
    stored_tensors,
    write_folder,
    write_json,
    write_safetensors,
)
from support.models import CHATML, Model, read_metadata, read_tensors, read_types

LLAMA = Model(tokenizer="bpe", chat_template=CHATML)
MIXTRAL = replace(LLAMA, experts=3)
QWEN3 = replace(LLAMA, architecture="qwen3", head_size=32)
QWEN3_MOE = replace(QWEN3, architecture="qwen3moe", experts=12)
SMOLLM3 = replace(LLAMA, architecture="smollm3", layers=5, tied=True)
MODELS = {
    "llama": LLAMA,
    "tied": replace(LLAMA, tied=True),
    "biased": replace(LLAMA, qkv_biases=True, output_biases=True, ffn_biases=True, head_size=24),
    "mixtral": MIXTRAL,
    "qwen2": replace(LLAMA, architecture="qwen2"),
    "qwen3": QWEN3,
    "qwen3moe": QWEN3_MOE,
    "smollm3": SMOLLM3,
}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64}
SLIDING, FULL = "sliding_attention", "full_attention"
MISTRAL = {"model_type": "mistral", "sliding_window": 100}
MINISTRAL = MISTRAL | {"model_type": "ministral"}
QWEN_WINDOW = {"use_sliding_window": True, "sliding_window": 100}
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n"
SECOND_SHARD = "model-00002-of-00002.safetensors"


@pytest.mark.parametrize("name", MODELS)
def test_a_checkpoint_gives_the_gguf_of_the_same_model(quantize, tmp_path, name):
    model = MODELS[name]
    path = quantize(write_folder(tmp_path / "model", model, shards=3))
    np.testing.assert_equal(read_tensors(path), model.tensors())
    wanted = read_metadata(model.write(tmp_path / "wanted.gguf"))
    assert wanted.items() <= read_metadata(path).items()


@pytest.mark.parametrize("dtype", ["F16", "BF16"])
def test_half_precision_is_read_and_norms_are_widened(quantize, tmp_path, dtype):
    path = quantize(write_folder(tmp_path / "model", MIXTRAL, dtype), dtype)
    for name, values in read_tensors(path).items():
        np.testing.assert_allclose(values, MIXTRAL.tensors()[name], rtol=2**-7, atol=1e-7)
    types = read_types(path)
    assert types["blk.0.attn_q.weight"] == dtype.lower()
    assert types["blk.0.ffn_norm.weight"] == types["blk.0.ffn_gate_inp.weight"] == "f32"


@pytest.mark.parametrize(("scale", "kept"), [(1, False), (2, True)])
def test_a_tied_output_matrix_is_kept_only_if_it_differs(quantize, tmp_path, scale, kept):
    folder = write_folder(tmp_path / "model", MODELS["tied"])
    tensors = stored_tensors(MODELS["tied"])
    tensors["lm_head.weight"] = scale * tensors["model.embed_tokens.weight"]
    tensors["model.layers.0.self_attn.rotary_emb.inv_freq"] = np.ones(8)
    write_safetensors(folder / "model.safetensors", tensors)
    assert ("output.weight" in read_types(quantize(folder))) == kept


@pytest.mark.parametrize(
    "settings",
    [
        {"rope_theta": 5e5, "rope_scaling": YARN},
        {"rope_theta": 500000, "rope_scaling": YARN | {"type": "yarn", "rope_type": None}},
        {"rope_theta": None, "rope_parameters": YARN | {"rope_theta": 5e5}},
    ],
)
def test_old_and_new_rope_keys_mean_the_same(quantize, folder, settings):
    edit_json(folder / "config.json", **settings)
    wanted = replace(LLAMA, rope_base=5e5, rope_scaling="yarn").metadata()
    metadata = read_metadata(quantize(folder))
    assert all(metadata[key] == value for key, value in wanted.items() if ".rope." in key)


def test_llama3_scaling_becomes_frequency_factors(quantize, folder):
    scaling = YARN | {"rope_type": "llama3", "low_freq_factor": 1, "high_freq_factor": 4}
    edit_json(folder / "config.json", rope_scaling=scaling)
    factors = read_tensors(quantize(folder))["rope_freqs.weight"]
    np.testing.assert_allclose(factors, [1, 1.24184, 3.92705, 4, 4, 4, 4, 4], rtol=1e-3)


@pytest.mark.parametrize(
    ("model", "settings", "window", "pattern"),
    [
        (LLAMA, MISTRAL, 100, None),
        (LLAMA, MISTRAL | {"sliding_window": None}, None, None),
        (LLAMA, MISTRAL | {"sliding_window": LLAMA.context}, None, None),
        (LLAMA, {"model_type": "mistral", "max_position_embeddings": 32768}, 4096, None),
        (LLAMA, {"sliding_window": 100}, None, None),
        (LLAMA, MISTRAL | {"layer_types": [SLIDING, FULL]}, 100, [True, False]),
        (LLAMA, MINISTRAL | {"layer_types": [FULL, SLIDING]}, 100, [False, True]),
        (LLAMA, MINISTRAL | {"layer_types": [FULL, FULL]}, None, None),
        (LLAMA, MINISTRAL, 100, None),
        (MIXTRAL, {"sliding_window": 100}, 100, None),
        (MIXTRAL, {"max_position_embeddings": 32768}, None, None),
        (QWEN3, {"sliding_window": 100, "max_window_layers": 0}, None, None),
        (QWEN3, QWEN_WINDOW, None, None),
        (QWEN3, QWEN_WINDOW | {"max_window_layers": 0}, 100, None),
        (QWEN3, QWEN_WINDOW | {"layer_types": [SLIDING, FULL]}, 100, [True, False]),
        (MODELS["qwen2"], QWEN_WINDOW | {"max_window_layers": 1}, 100, [False, True]),
        (QWEN3_MOE, QWEN_WINDOW | {"max_window_layers": 1}, 100, None),
        (SMOLLM3, {"sliding_window": 100}, None, None),
        (SMOLLM3, QWEN_WINDOW, 100, [False, False, False, True, False]),
    ],
)
def test_the_window_and_the_layers_that_slide_are_recorded(
    quantize, tmp_path, model, settings, window, pattern
):
    folder = write_folder(tmp_path / "model", model)
    edit_json(folder / "config.json", **settings)
    metadata, prefix = read_metadata(quantize(folder)), model.architecture
    assert metadata.get(f"{prefix}.attention.sliding_window") == window
    assert metadata.get(f"{prefix}.attention.sliding_window_pattern") == pattern
    context = settings.get("max_position_embeddings", model.context)
    assert metadata[f"{prefix}.context_length"] == context


def test_a_config_without_a_context_length_has_that_of_its_model_type(quantize, folder):
    edit_json(folder / "config.json", model_type="mistral", max_position_embeddings=None)
    metadata = read_metadata(quantize(folder))
    assert metadata["llama.context_length"] == 131072
    assert metadata["llama.attention.sliding_window"] == 4096


def test_smollm3_is_tied_unless_its_config_says_otherwise(quantize, tmp_path):
    folder = write_folder(tmp_path / "model", SMOLLM3)
    settings = config(SMOLLM3)
    del settings["tie_word_embeddings"]
    write_json(folder / "config.json", settings)
    assert "output.weight" not in read_types(quantize(folder))


def test_a_cache_of_links_to_files_saved_on_windows_works(quantize, folder, tmp_path):
    wanted = read_metadata(quantize(folder))
    snapshot = tmp_path / "mes modèles/models--owner--model/snapshots/0123abcd"
    snapshot.mkdir(parents=True)
    (snapshot / "../../blobs").mkdir()
    for number, file in enumerate(folder.iterdir()):
        contents = file.read_bytes()
        if file.suffix == ".json":
            contents = b"\xef\xbb\xbf" + contents.replace(b"\n", b"\r\n")
        (snapshot / f"../../blobs/{number}").write_bytes(contents)
        (snapshot / file.name).symlink_to(f"../../blobs/{number}")
    assert read_metadata(quantize(snapshot)) == wanted


@pytest.mark.parametrize(
    ("model", "settings", "words"),
    [
        (LLAMA, {"model_type": "gemma2"}, "'gemma2'"),
        (LLAMA, {"hidden_act": "gelu"}, "'gelu'"),
        (LLAMA, {"quantization_config": {"quant_method": "awq"}}, "'awq'"),
        (LLAMA, {"rope_scaling": {"type": "dynamic", "factor": 2}}, "'dynamic'"),
        (LLAMA, {"rope_scaling": {"type": "linear"}}, "'factor'"),
        (LLAMA, {"rope_scaling": YARN | {"beta_fast": 16}}, "beta_fast"),
        (LLAMA, {"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        (LLAMA, {"hidden_size": "64"}, "'hidden_size'"),
        (LLAMA, {"num_attention_heads": 0}, "'num_attention_heads'"),
        (LLAMA, {"num_key_value_heads": 3}, "multiple of num_key_value_heads"),
        (LLAMA, {"intermediate_size": 96}, "[128, 64], but config.json calls for [96, 64]"),
        (LLAMA, {"num_hidden_layers": 3}, "no tensor 'model.layers.2."),
        (LLAMA, {"num_hidden_layers": 1}, "'model.layers.1.input_layernorm.weight' has no place"),
        (MODELS["tied"], {"tie_word_embeddings": False}, "no tensor 'lm_head.weight'"),
        (LLAMA, MISTRAL | {"sliding_window": 0}, "'sliding_window'"),
        (LLAMA, MISTRAL | {"layer_types": [SLIDING]}, "'layer_types' must be a list with an entry"),
        (LLAMA, MISTRAL | {"layer_types": [FULL, "chunked_attention"]}, "layer_types other than"),
        (LLAMA, MISTRAL | {"layer_types": [FULL, None]}, "layer_types other than"),
        (QWEN3, {"layer_types": [FULL, SLIDING]}, "'sliding_window' must be set"),
        (QWEN3, QWEN_WINDOW | {"max_window_layers": -1}, "'max_window_layers'"),
        (MIXTRAL, {"num_experts_per_tok": 4}, "num_experts_per_tok"),
        (QWEN3, {"attention_bias": True}, "attention_bias"),
        (QWEN3_MOE, {"norm_topk_prob": False}, "norm_topk_prob"),
        (QWEN3_MOE, {"mlp_only_layers": [0]}, "mlp_only_layers"),
        (SMOLLM3, {"no_rope_layers": [1, 1, 1, 1, 1]}, "no_rope_layers other than"),
        (SMOLLM3, {"no_rope_layers": [1, 1, 1, 0, 0]}, "no_rope_layers other than"),
        (SMOLLM3, {"no_rope_layers": [1, 1, 1, 0]}, "'no_rope_layers' must be a list"),
        (SMOLLM3, {"no_rope_layer_interval": 2}, "no_rope_layer_interval"),
        (SMOLLM3, {"attention_bias": True}, "attention_bias"),
        (SMOLLM3, {"mlp_bias": True}, "mlp_bias"),
    ],
)
def test_what_would_run_wrongly_is_refused_by_name(refusal, tmp_path, model, settings, words):
    folder = write_folder(tmp_path / "model", model)
    edit_json(folder / "config.json", **settings)
    assert words in refusal(folder)


@pytest.mark.parametrize(
    ("file", "damage", "words"),
    [
        (SECOND_SHARD, lambda data: LFS_POINTER, "git lfs pull"),
        (SECOND_SHARD, lambda data: b"<!DOCTYPE html><html>", "HTML page"),
        (SECOND_SHARD, lambda data: b"", "empty"),
        (SECOND_SHARD, lambda data: data[:5], "truncated"),
        (SECOND_SHARD, lambda data: data[:100], "truncated"),
        (SECOND_SHARD, lambda data: data[:-1], "truncated"),
        (SECOND_SHARD, lambda data: data.replace(b'"F32"', b'"F16"'), "do not agree"),
        (SECOND_SHARD, None, "No such file"),
        ("config.json", lambda data: data[:-9], "not valid JSON: line"),
        ("config.json", lambda data: data.decode().encode("utf-16"), "UTF-16"),
        ("config.json", None, "not a model's folder"),
        ("model.safetensors.index.json", None, "neither"),
        ("tokenizer.json", lambda data: LFS_POINTER, "git lfs pull"),
        ("tokenizer.json", None, "neither"),
    ],
)
def test_a_damaged_or_missing_file_is_named(refusal, tmp_path, file, damage, words):
    folder = write_folder(tmp_path / "model", LLAMA, shards=2)
    if damage:
        (folder / file).write_bytes(damage((folder / file).read_bytes()))
    else:
        (folder / file).unlink()
    message = refusal(folder)
    assert file in message and words in message


def test_integer_weights_are_refused(refusal, folder):
    write_safetensors(folder / "model.safetensors", stored_tensors(LLAMA), "I32")
    assert "'I32'" in refusal(folder)


@pytest.mark.parametrize("name", ["../{0.name}", "{0}", "sub/../../{0.name}", "..", ""])
def test_an_index_cannot_name_a_file_outside_its_folder(refusal, tmp_path, name):
    folder = write_folder(tmp_path / "model", LLAMA, shards=2)
    moved = (folder / SECOND_SHARD).rename(tmp_path / SECOND_SHARD)
    index = folder / "model.safetensors.index.json"
    name = name.format(moved)
    index.write_text(index.read_text().replace(json.dumps(SECOND_SHARD), json.dumps(name)))
    assert "outside its folder" in refusal(folder)


@pytest.mark.parametrize("file", ["model.safetensors", "config.json"])
def test_the_output_cannot_replace_a_file_of_the_checkpoint(qmill, folder, file):
    before = (folder / file).read_bytes()
    assert "part of the source" in qmill.fails("quantize", folder, folder / file, "q8_0")
    assert (folder / file).read_bytes() == before


def test_an_earlier_output_in_the_folder_is_replaced(qmill, folder):
    for kind in ("f16", "q8_0"):
        qmill("quantize", folder, folder / "model.gguf", kind)
    assert read_types(folder / "model.gguf")["output.weight"] == "q8_0"
