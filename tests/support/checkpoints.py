"""Small Hugging Face folders, written without torch, from the same weights as models.py's GGUFs."""

import json
import re
import struct

import numpy as np

from support.models import CHATML, MERGES, SPECIAL_TOKENS, bpe_tokens

SPLIT_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|DIGITS| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
STORED_NAMES = {
    "token_embd": "model.embed_tokens",
    "output_norm": "model.norm",
    "output": "lm_head",
    "attn_norm": "input_layernorm",
    "attn_q": "self_attn.q_proj",
    "attn_k": "self_attn.k_proj",
    "attn_v": "self_attn.v_proj",
    "attn_output": "self_attn.o_proj",
    "attn_q_norm": "self_attn.q_norm",
    "attn_k_norm": "self_attn.k_norm",
    "ffn_norm": "post_attention_layernorm",
    "ffn_gate": "mlp.gate_proj",
    "ffn_up": "mlp.up_proj",
    "ffn_down": "mlp.down_proj",
    "ffn_gate_inp": "mlp.gate",
    "ffn_gate_exps": "mlp.experts.{}.gate_proj",
    "ffn_up_exps": "mlp.experts.{}.up_proj",
    "ffn_down_exps": "mlp.experts.{}.down_proj",
}
MIXTRAL_NAMES = STORED_NAMES | {
    "ffn_gate_inp": "block_sparse_moe.gate",
    "ffn_gate_exps": "block_sparse_moe.experts.{}.w1",
    "ffn_up_exps": "block_sparse_moe.experts.{}.w3",
    "ffn_down_exps": "block_sparse_moe.experts.{}.w2",
}


def write_json(path, value):
    path.write_text(json.dumps(value, indent=2, ensure_ascii=False), encoding="utf-8")


def edit_json(path, **changes):
    write_json(path, json.loads(path.read_text(encoding="utf-8")) | changes)


def write_safetensors(path, tensors, dtype="F32"):
    header, data = {"__metadata__": {"format": "pt"}}, bytearray()
    for name, values in tensors.items():
        stored = values.astype(np.float16 if dtype == "F16" else np.float32)
        if dtype == "BF16":
            stored = (stored.view(np.uint32) >> 16).astype(np.uint16)
        offsets = [len(data), len(data) + stored.nbytes]
        header[name] = {"dtype": dtype, "shape": values.shape, "data_offsets": offsets}
        data += stored.tobytes()
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def write_shards(folder, tensors, count):
    files = [f"model-{i + 1:05}-of-{count:05}.safetensors" for i in range(count)]
    homes = {name: files[i % count] for i, name in enumerate(tensors)}
    for file in files:
        write_safetensors(folder / file, {n: v for n, v in tensors.items() if homes[n] == file})
    write_json(folder / "model.safetensors.index.json", {"weight_map": homes})


def stored_tensors(model):
    """A Model's weights as transformers keeps them."""
    names = MIXTRAL_NAMES if model.architecture == "llama" else STORED_NAMES
    stored = {}
    for name, values in model.tensors().items():
        layer, part, suffix = re.fullmatch(r"(?:blk\.(\d+)\.)?(\w+)(\.\w+)", name).groups()
        key = (f"model.layers.{layer}." if layer else "") + names[part] + suffix
        if model.has_adjacent_rope_pairs and part in ("attn_q", "attn_k"):
            heads = model.heads if part == "attn_q" else model.kv_heads
            pairs = values.reshape(heads, -1, 2, *values.shape[1:])
            values = pairs.swapaxes(1, 2).reshape(values.shape)
        if part.endswith("_exps"):
            stored |= {key.format(expert): matrix for expert, matrix in enumerate(values)}
        else:
            stored[key] = values
    return stored


def config(model):
    expert_types = {"llama": "mixtral", "qwen3moe": "qwen3_moe"}
    settings = {
        "model_type": expert_types[model.architecture] if model.experts else model.architecture,
        "vocab_size": model.vocab_size,
        "num_hidden_layers": model.layers,
        "hidden_size": model.width,
        "intermediate_size": model.ffn_width,
        "num_attention_heads": model.heads,
        "num_key_value_heads": model.kv_heads,
        "head_dim": model.head_size,
        "max_position_embeddings": model.context,
        "hidden_act": "silu",
        "rms_norm_eps": 1e-5,
        "rope_theta": model.rope_base,
        "attention_bias": model.output_biases,
        "mlp_bias": model.ffn_biases,
        "tie_word_embeddings": model.tied,
    }
    experts = {
        "num_local_experts": model.experts,
        "num_experts_per_tok": model.experts_used,
        "moe_intermediate_size": model.ffn_width,
        "norm_topk_prob": True,
    }
    return settings | (experts if model.experts else {})


def pre_tokenizer(name):
    """tokenizer.json's description of what a GGUF calls `name`."""
    splits = name in ("llama-bpe", "smaug-bpe", "qwen2")
    last = {
        "type": "ByteLevel",
        "add_prefix_space": False,
        "trim_offsets": True,
        "use_regex": not splits,
    }
    if name == "gpt-2":
        return last
    first = {"type": "Digits", "individual_digits": True}
    if splits:
        pattern = SPLIT_PATTERN.replace("DIGITS", r"\p{N}" if name == "qwen2" else r"\p{N}{1,3}")
        first = {
            "type": "Split",
            "pattern": {"Regex": pattern},
            "behavior": "Isolated",
            "invert": False,
        }
    return {"type": "Sequence", "pretokenizers": [first, last]}


def varint(number):
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + varint(number // 128)


def field(number, value):
    """One field of a protocol buffer."""
    if isinstance(value, bytes):
        return varint(number * 8 + 2) + varint(len(value)) + value
    if isinstance(value, float):
        return varint(number * 8 + 5) + struct.pack("<f", value)
    return varint(number * 8) + varint(value)


def sentencepiece_model(texts, kinds, algorithm=2):
    pieces = [
        field(1, field(1, text.encode()) + field(2, -float(i)) + field(3, kind))
        for i, (text, kind) in enumerate(zip(texts, kinds, strict=True))
    ]
    return b"".join(pieces) + field(2, field(3, algorithm) + field(35, 1)) + field(3, field(4, 0))


def write_tokenizer(folder):
    words = bpe_tokens()
    added = [
        {"id": len(words) + i, "content": text, "special": True}
        for i, text in enumerate(SPECIAL_TOKENS)
    ]
    vocab = {word: i for i, word in enumerate(words)}
    tokenizer = {
        "added_tokens": added,
        "normalizer": None,
        "pre_tokenizer": pre_tokenizer("gpt-2"),
        "model": {"type": "BPE", "vocab": vocab, "merges": MERGES},
    }
    settings = {"bos_token": "<|endoftext|>", "eos_token": "<|im_end|>", "chat_template": CHATML}
    write_json(folder / "tokenizer.json", tokenizer)
    write_json(folder / "tokenizer_config.json", settings)


def write_folder(folder, model, dtype="F32", shards=1):
    """Writes a Model as a checkpoint, with the vocabulary that its "bpe" tokenizer has."""
    folder.mkdir(parents=True)
    write_json(folder / "config.json", config(model))
    write_tokenizer(folder)
    if shards > 1:
        write_shards(folder, stored_tensors(model), shards)
    else:
        write_safetensors(folder / "model.safetensors", stored_tensors(model), dtype)
    return folder
