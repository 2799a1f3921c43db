"""What the seeds of the targets for model files share."""

from support.checkpoints import pre_tokenizer
from support.models import SPECIAL_TOKENS, Model

TINY = Model(layers=1, width=4, ffn_width=2, heads=2, kv_heads=1, vocab_size=12)
WORDS = ["a", "b", "Ġ", "Ċ", "ab", "Ġab", "Ã", "©"]
MERGES = ["a b", "Ġ ab"]
PIECES = ["<unk>", "<s>", "</s>", "<0x0A>", "<0xC3>", "▁", "a", "b", "ab", "▁ab", "b▁", "\0"]
PIECE_KINDS = [2, 3, 3, 6, 6, 1, 1, 1, 1, 1, 1, 1]
BPE_ENTRIES = {
    "model": "gpt2",
    "pre": "gpt-2",
    "tokens": [*WORDS, *SPECIAL_TOKENS, "<think>"],
    "token_type": [1] * len(WORDS) + [3, 3, 3, 4],
    "merges": MERGES,
    "eos_token_id": 10,
}
SENTENCEPIECE_ENTRIES = {
    "model": "llama",
    "tokens": PIECES,
    "token_type": PIECE_KINDS,
    "scores": [-float(i) for i in range(len(PIECES))],
    "add_space_prefix": True,
}


def bpe_json(pre="gpt-2", merges=MERGES):
    return {
        "added_tokens": [{"id": len(WORDS), "content": "<|im_end|>", "special": True}],
        "pre_tokenizer": pre_tokenizer(pre),
        "model": {"vocab": {word: i for i, word in enumerate(WORDS)}, "merges": merges},
    }


def pack(files, text=b""):
    """Files, given as bytes by name, in the form that fuzz_unpack() takes."""
    return text + b"".join(f"\n==> {name}\n".encode() + data for name, data in files.items())
