"""Tiny Hugging Face folders of each family, in one file and in shards."""

import json
from dataclasses import replace

from fuzz.model_files import TINY, bpe_json, pack
from support.checkpoints import config, stored_tensors, write_safetensors

YARN = {"type": "yarn", "factor": 4, "original_max_position_embeddings": 64}
LLAMA3 = YARN | {"type": "llama3", "low_freq_factor": 1, "high_freq_factor": 4}
FOLDERS = [
    (replace(TINY, tied=True), "F32", {"rope_scaling": LLAMA3}),
    (replace(TINY, qkv_biases=True, output_biases=True, ffn_biases=True), "F16", {}),
    (replace(TINY, experts=2), "BF16", {"sliding_window": 2}),
    (replace(TINY, architecture="qwen2"), "BF16", {"rope_parameters": YARN | {"rope_theta": 9}}),
    (replace(TINY, architecture="qwen3", head_size=4), "F16", {"eos_token_id": [1, 2]}),
    (replace(TINY, architecture="qwen3moe", head_size=2, experts=2, tied=True), "F16", {}),
    (replace(TINY, width=32, heads=1, head_size=2, tied=True), "BF16", {"model_type": "mistral"}),
]


def shard(folder, tensors, dtype):
    write_safetensors(folder / "shard", tensors, dtype)
    return (folder / "shard").read_bytes()


def without_length(contents):
    end = 8 + int.from_bytes(contents[:8], "little")
    return contents[8:end] + b"\0" + contents[end:]


def seeds(folder):
    tokenizer = {"tokenizer.json": json.dumps(bpe_json()).encode()}
    for model, dtype, settings in FOLDERS:
        weights = without_length(shard(folder, stored_tensors(model), dtype))
        described = {"config.json": json.dumps(config(model) | settings).encode()}
        yield pack(described | {"model.safetensors": weights} | tokenizer)

    (name, values), *others = stored_tensors(TINY).items()
    homes = {name: "a.safetensors", others[0][0]: "b.safetensors"}
    files = {
        "model.safetensors.index.json": json.dumps({"weight_map": homes}).encode(),
        "a.safetensors": shard(folder, {name: values}, "F32"),
        "b.safetensors": without_length(shard(folder, dict(others), "F16")),
        "config.json": json.dumps(config(TINY)).encode(),
    }
    yield pack(files | tokenizer)
