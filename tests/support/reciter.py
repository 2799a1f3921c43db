"""Models whose replies are known."""

import itertools

import numpy as np

from support.models import CHATML, Model, bpe_tokens

END = len(bpe_tokens()) + 2  # <|im_end|>
ENDLESS = b"\nabca"


def reciter(folder, script, metadata=None, **options):
    """A model that follows each token of `script` with the next. Chat prompts end in a newline."""
    shape = {"layers": 1, "width": 288, "head_size": 32, "context": 1 << 16}
    model = Model(**shape | {"tokenizer": "bpe", "chat_template": CHATML} | options)
    output = np.zeros((model.vocab_size, model.width), np.float32)
    for token, following in itertools.pairwise(script):
        output[following, token] = 10
    tensors = {
        "token_embd.weight": np.eye(model.vocab_size, dtype=np.float32),
        "blk.0.attn_output.weight": 0 * model.tensors()["blk.0.attn_output.weight"],
        "blk.0.ffn_down.weight": 0 * model.tensors()["blk.0.ffn_down.weight"],
        "output.weight": output,
    }
    return model.write(folder / "reciter.gguf", tensors=tensors, metadata=metadata)
