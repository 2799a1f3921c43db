"""Tiny models of each architecture, whole and split, and a tensor of each kind of type id."""

from dataclasses import replace

from fuzz.model_files import BPE_ENTRIES, SENTENCEPIECE_ENTRIES, TINY
from support.models import CHATML
from support.raw_gguf import Tensor, build, raw_model, u32_entry

BLOCKED = replace(TINY, width=32, ffn_width=32, tied=True)
MODELS = [
    (replace(TINY, rope_factors=True, ffn_biases=True, output_biases=True), SENTENCEPIECE_ENTRIES),
    (replace(TINY, architecture="qwen2", rope_scaling="yarn", tied=True), BPE_ENTRIES),
    (replace(TINY, architecture="qwen3", rope_scaling="linear", matrix_type="bf16"), {}),
    (replace(TINY, architecture="qwen3moe", experts=3, matrix_type="f16"), {}),
    (replace(TINY, experts=2, layers=2, head_size=4), {}),
    (replace(BLOCKED, matrix_type="q4_0"), {}),
]
# A type id, and the bytes of 256 values.
TYPES = [(10, 84), (12, 144), (14, 210), (23, 136), (26, 1024), (45, 128), (46, 160), (144, 140)]


def seeds(folder):
    for model, vocabulary in MODELS:
        metadata = {f"tokenizer.ggml.{key}": value for key, value in vocabulary.items()}
        metadata["tokenizer.chat_template"] = CHATML if vocabulary else None
        yield model.write(folder / "model.gguf", metadata=metadata).read_bytes()

    TINY.write(folder / "split.gguf", split_max_tensors=7)
    yield b"".join(path.read_bytes() for path in sorted(folder.glob("split-*")))

    tensors = [Tensor(f"{kind}.weight", kind, (256, 1), bytes(size)) for kind, size in TYPES]
    yield build(tensors, [u32_entry("general.alignment", 4)], alignment=4)

    yield raw_model(TINY, integer="q", odd=True)
