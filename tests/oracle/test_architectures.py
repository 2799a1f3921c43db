"""The architectures that are more than a Llama, against transformers and llama.cpp."""

import json
import random
import re
from copy import deepcopy

import gguf
import numpy as np
import pytest
from support.architectures import CASES, YARN, make, rope
from support.checkpoints import edit_json
from support.logits import llama_cpp_logits, qmill_logits
from support.models import nmse
from support.random_checkpoints import (
    SHAPE,
    TEXT,
    logits_of,
    randomize,
    replace_tensors,
    save,
)
from support.tools import missing, require_module

IDS = random.Random(1).choices(range(SHAPE["vocab_size"]), k=150)
LIMIT = 1e-4
EXACT = ["-ctk", "f32", "-ctv", "f32"]  # so that no rounding decides between two experts


@pytest.mark.parametrize("name", CASES)
def test_qmill_has_the_logits_of_transformers(qmill, quantize, tmp_path, name):
    wanted = logits_of(save(make(name), tmp_path), IDS)
    path = quantize(tmp_path)
    logits = [qmill_logits(qmill, path, IDS, "-b", batch, *EXACT) for batch in (1, 7, 512)]
    assert nmse(logits[0], wanted) < 1e-8
    assert all((other == logits[0]).all() for other in logits)


@pytest.mark.parametrize("name", CASES)
def test_the_comparison_sees_each_feature_and_each_kind_of_tensor(name):
    model = make(name)
    wanted = logits_of(model, IDS)
    for changes in CASES[name].left_out:
        assert nmse(logits_of(make(name, changes), IDS), wanted) > LIMIT, changes
    tensors = model.state_dict()
    for kind in {re.sub(r"\d+", "", key) for key in tensors}:
        for key, values in tensors.items():
            if re.sub(r"\d+", "", key) == kind:
                values.zero_()
        assert not nmse(logits_of(model, IDS), wanted) < 1e-6, kind
        randomize(model)


@pytest.mark.parametrize("name", CASES)
def test_llama_cpp_runs_the_import(llama_cpp, quantize, tmp_path, name):
    # llama.cpp rounds the ends of YaRN's ramp for every model.
    as_it_runs = rope(**YARN, truncate=True) if name == "gpt-oss" else {}
    save(make(name), tmp_path)
    ids, logits = llama_cpp_logits(llama_cpp, quantize(tmp_path), TEXT, *EXACT)
    assert nmse(logits, logits_of(make(name, as_it_runs), ids)) < LIMIT


@pytest.mark.parametrize("device", ["opencl", "hexagon-sim"])
@pytest.mark.parametrize("name", ["lfm2", "gemma4-small", "gpt-oss", "glm4moe", "qwen35moe"])
def test_other_devices_agree(qmill, quantize, tmp_path, name, device):
    described = json.loads(qmill.attempt("devices", "--device", device, "-o", "json").stdout)[0]
    if described["error"]:
        missing(described["error"])
    wanted = logits_of(save(make(name), tmp_path), IDS[:40])
    logits = qmill_logits(qmill, quantize(tmp_path), IDS[:40], "--device", device, "-b", 33)
    assert nmse(logits, wanted) < LIMIT


def test_mxfp4_experts_are_read_and_kept(qmill, quantize, tmp_path):
    """gpt-oss is published with its experts as blocks of 4-bit floats."""
    model = save(make("gpt-oss"), tmp_path)
    tensors = {name: values.numpy() for name, values in model.state_dict().items()}
    magnitudes = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6])
    generator = np.random.default_rng(1)
    for name in [name for name in tensors if name.endswith("_proj")]:
        values = tensors.pop(name).swapaxes(1, 2)
        codes = generator.integers(16, size=(*values.shape[:2], values.shape[2] // 32, 32))
        exponents = generator.integers(-5, -2, size=codes.shape[:3])
        decoded = np.append(magnitudes, -magnitudes)[codes] * 2.0 ** exponents[..., None]
        values[:] = decoded.reshape(values.shape)
        tensors[f"{name}_blocks"] = (codes[..., ::2] | codes[..., 1::2] << 4).astype(np.uint8)
        tensors[f"{name}_scales"] = (exponents + 127).astype(np.uint8)
    replace_tensors(tmp_path, tensors)
    edit_json(tmp_path / "config.json", quantization_config={"quant_method": "mxfp4"})
    wanted = logits_of(model, IDS)
    assert nmse(qmill_logits(qmill, quantize(tmp_path), IDS, *EXACT), wanted) < 1e-8
    reader = gguf.GGUFReader(quantize(tmp_path, "mxfp4_moe"))
    kept = next(tensor for tensor in reader.tensors if tensor.name == "blk.0.ffn_down_exps.weight")
    stored = model.state_dict()["model.layers.0.mlp.experts.down_proj"].numpy().swapaxes(1, 2)
    assert (gguf.dequantize(kept.data, kept.tensor_type) == stored).all()


VISION = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1}
PICTURES = VISION | {"num_attention_heads": 2, "image_size": 32, "patch_size": 8}
MULTIMODAL = {
    "gemma3": ("gemma3", {"vision_config": PICTURES, "mm_tokens_per_image": 4}),
    "mistral3": ("mistral3", {"vision_config": PICTURES | {"head_dim": 16}}),
    "qwen35": ("qwen3_5", {"vision_config": {"depth": 1, "hidden_size": 32, "num_heads": 2}}),
    "gemma4": ("gemma4", {"vision_config": VISION | {"position_embedding_size": 8}}),
}


@pytest.mark.parametrize("name", MULTIMODAL)
def test_a_multimodal_checkpoint_gives_its_language_model(qmill, tmp_path, name):
    transformers = require_module("transformers")
    model_type, settings = MULTIMODAL[name]
    # Gemma 3 applies no cap in this form, and its published models have none.
    text = make(name, {"pad_token_id": 0, "final_logit_softcapping": None}).config
    config = transformers.AutoConfig.for_model(model_type, text_config=text, **deepcopy(settings))
    model = randomize(transformers.AutoModelForImageTextToText.from_config(config))
    save(model, tmp_path / "folder")
    result = qmill.attempt("quantize", tmp_path / "folder", tmp_path / "model.gguf", "f32")
    assert result.returncode == 0 and b"language model" in result.stderr, result.stderr
    logits = qmill_logits(qmill, tmp_path / "model.gguf", IDS, *EXACT)
    assert nmse(logits, logits_of(model, IDS)) < 1e-8
