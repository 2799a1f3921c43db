"""Tiny tokenizers in each form that is read, each after the text that it is to encode."""

import json

from fuzz.model_files import (
    BPE_ENTRIES,
    MERGES,
    PIECE_KINDS,
    PIECES,
    SENTENCEPIECE_ENTRIES,
    bpe_json,
    pack,
)
from support.checkpoints import sentencepiece_model
from support.models import CHATML
from support.text import write_vocabulary

TEXT = "<s>a ab  b's 123 é\r\n<think>ab</think>\n<|im_end|>".encode()
THINKING = (
    "{# a comment #}{{- '<|im_start|>system\\nBe \\'ab\\'.<|im_end|>\\n' -}}"
    "{{ text.split('</think>')[-1] }}{{ \"<|im_start|>assistant\" + '\\n<think>\\n' }}"
)
LLAMA3 = (
    "{{ bos_token }}{{ strftime_now() }}Cutting Knowledge Date: December 2023\n"
    "{{ '<|eot_id|><|start_header_id|>assistant<|end_header_id|>\\n\\n' }}"
)
LLAMA2 = "{% set system_message = 'a b' %}{{ '<<SYS>>\\n' }}{{ '[INST] ' + text + ' [/INST]' }}"
MISTRAL = "{{ '[INST] ' + text + '[/INST]' }}"
FRAME = {"type": "TemplateProcessing", "single": [{"SpecialToken": {"id": "<s>"}}]}
SENTENCEPIECE_JSON = {
    "post_processor": {"processors": [FRAME]},
    "model": {
        "vocab": {piece: i for i, piece in enumerate(PIECES)},
        "merges": ["a b", ["▁", "ab"]],
        "byte_fallback": True,
        "unk_token": "<unk>",
    },
}
NORMALIZERS = [{"prepend": "▁"}, {"pattern": {"String": " "}, "content": "▁"}]
METASPACE = {"replacement": "▁", "prepend_scheme": "never", "split": False}
FOLDERS = [
    {
        "tokenizer.json": bpe_json(),
        "tokenizer_config.json": {"eos_token": "<|im_end|>", "chat_template": CHATML},
        "generation_config.json": {"eos_token_id": [1, 8]},
    },
    {
        "tokenizer.json": bpe_json("qwen2") | {"normalizer": {"type": "NFC"}},
        "tokenizer_config.json": {"added_tokens_decoder": {"9": {"content": "<think>"}}},
        "chat_template.jinja": b"\xef\xbb\xbf" + THINKING.encode() + b"\r\n",
    },
    {
        "tokenizer.json": bpe_json("llama-bpe", [merge.split() for merge in MERGES]),
        "chat_template.json": {"chat_template": [{"name": "default", "template": LLAMA3}]},
        "special_tokens_map.json": {"bos_token": {"content": "a"}},
    },
    {"tokenizer.json": bpe_json("smollm")},
    {"tokenizer.json": SENTENCEPIECE_JSON | {"pre_tokenizer": METASPACE}},
    {
        "tokenizer.json": SENTENCEPIECE_JSON
        | {"normalizer": {"type": "Sequence", "normalizers": NORMALIZERS}},
        "chat_template.jinja": MISTRAL.encode(),
    },
    {
        "tokenizer.model": sentencepiece_model(PIECES, PIECE_KINDS),
        "tokenizer_config.json": {"add_prefix_space": False, "chat_template": LLAMA2},
        "added_tokens.json": {"[INST]": 20},
    },
]


def as_bytes(contents):
    return contents if isinstance(contents, bytes) else json.dumps(contents).encode()


def seeds(folder):
    for files in FOLDERS:
        yield pack({name: as_bytes(contents) for name, contents in files.items()}, TEXT)
    for template, entries in [(THINKING, BPE_ENTRIES), (LLAMA2, SENTENCEPIECE_ENTRIES)]:
        path = write_vocabulary(folder / "vocab.gguf", template, **entries)
        yield pack({"vocab.gguf": path.read_bytes()}, TEXT)
