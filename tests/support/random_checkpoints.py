"""Small random models, made and run by transformers."""

import copy
import zlib

from support.checkpoints import write_tokenizer
from support.tools import require_module

TEXT = "Why is the sky blue? Air scatters 450 nm light more than the red end of the spectrum does."

SHAPE = {
    "vocab_size": 288,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 256,
}


def randomize(model):
    """Makes every parameter matter. Its values depend on its name and shape alone."""
    torch = require_module("torch")
    for name, values in model.state_dict().items():
        seeded = torch.Generator().manual_seed(zlib.crc32(name.encode()))
        is_gain = "norm" in name or name.endswith(("scale", "scalar"))
        values.normal_(mean=float(is_gain), std=0.15, generator=seeded)
    return model.eval()


def make_model(model_type, settings):
    transformers = require_module("transformers")
    config = transformers.AutoConfig.for_model(model_type, **copy.deepcopy(SHAPE | settings))
    return randomize(transformers.AutoModelForCausalLM.from_config(config))


def save(model, folder):
    model.save_pretrained(folder, max_shard_size="150KB")
    write_tokenizer(folder)
    return model


def replace_tensors(folder, tensors):
    for path in folder.glob("model*.safetensors*"):
        path.unlink()
    require_module("safetensors.numpy").save_file(tensors, folder / "model.safetensors")


def logits_of(model, ids):
    torch = require_module("torch")
    with torch.no_grad():
        return model(torch.tensor([ids]), use_cache=False).logits[0].numpy()
