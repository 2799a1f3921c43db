"""An imported prediction (MTP) head guesses what transformers' own layers would."""

import numpy as np
import pytest
from support.architectures import make
from support.package import use_checkout
from support.random_checkpoints import SHAPE, randomize, replace_tensors, save
from support.tools import require_module

use_checkout()

QWEN = {
    "enorm": "mtp.pre_fc_norm_embedding",
    "hnorm": "mtp.pre_fc_norm_hidden",
    "eh_proj": "mtp.fc",
    "post_norm": "mtp.norm",
    "mtp_block": "mtp.layers.0",
}
GLM = {part: f"model.layers.3.{part}" for part in QWEN} | {
    "post_norm": "model.layers.3.shared_head.norm",
    "mtp_block": "model.layers.3",
}
STORED_NAMES = {"qwen35": QWEN, "glm4moe": GLM}
ATTENDING_LAYER = {"qwen35": 3, "glm4moe": 2}


def make_head(model, index):
    layer_class = require_module("transformers.modeling_layers").MtpLayer
    body = model.model
    return randomize(layer_class(model.config, type(body.layers[index]), type(body.norm), index))


def predict(model, head, ids):
    """The head's guess at the token after `ids`, made without the model's state for the last."""
    torch = require_module("torch")
    tokens = torch.tensor([ids])
    positions = torch.arange(len(ids) - 1)[None]
    mask = torch.full((len(ids) - 1,) * 2, -torch.inf).triu(1)[None, None]
    with torch.no_grad():
        hidden = model.model(tokens[:, :-1], use_cache=False).last_hidden_state
        turns = model.model.rotary_emb(hidden, positions)
        state = head(model.model.embed_tokens(tokens[:, 1:]), hidden, turns, mask, positions, None)
        return int(model.lm_head(state)[0, -1].argmax())


@pytest.mark.parametrize("name", STORED_NAMES)
def test_a_reply_that_follows_the_head_accepts_its_guesses(quantize, tmp_path, name):
    model = save(make(name), tmp_path)
    head = make_head(model, ATTENDING_LAYER[name])
    tensors = {key: values.numpy() for key, values in model.state_dict().items()}
    for key, values in head.state_dict().items():
        part, rest = key.split(".", 1)
        tensors[f"{STORED_NAMES[name][part]}.{rest}"] = values.numpy()
    replace_tensors(tmp_path, tensors)
    qmill, path = require_module("qmill"), quantize(tmp_path)
    tokenizer = qmill.Model(path).tokenizer

    # Every other token is new, so that lookup has nothing to find.
    prompt, ids = [1, 2, 3], [1, 2, 3]
    for fresh in range(100, 130):
        guess = predict(model, head, [*ids, fresh])
        ids += [fresh, fresh + 50 if tokenizer.is_end(guess) else guess]

    def only_next(reply):
        return np.arange(SHAPE["vocab_size"]) == ids[min(len(prompt) + len(reply), len(ids) - 1)]

    def count_accepted():
        ours = qmill.Model(
            path, device=qmill.Device(threads=1), cache_type_k="f32", cache_type_v="f32"
        )
        reply = ours.generate(prompt, mask=only_next, max_tokens=len(ids) - len(prompt))
        list(reply)
        assert reply.tokens == ids[len(prompt) :]
        return reply.accepted_tokens

    # A head is asked only if it was timed as worth it, which a busy machine can upset.
    assert any(count_accepted() >= 3 for _ in range(20))
