"""Times models under torch.compile and quantize_, beside eager PyTorch and Inductor's C++.

    python bench/torch_models.py [--rounds N] [NAME...]

All sides have PyTorch's threads. Each figure is the median of rounds that alternate between them.
"""

import argparse
import copy
import functools
from collections.abc import Callable
from typing import Any

import timing  # first, since it finds the checkout's package

# isort: split
import qmill.torch
import torch
import transformers
from torch import nn

Case = tuple[Callable[..., torch.Tensor], torch.Tensor]


def mlp(tokens: int) -> Case:
    model = nn.Sequential(nn.Linear(1024, 4096), nn.GELU(), nn.Linear(4096, 1024))
    return model, torch.randn(tokens, 1024)


def block(tokens: int) -> Case:
    model = nn.TransformerEncoderLayer(768, 12, 3072, activation="gelu", batch_first=True)
    return model.eval(), torch.randn(1, tokens, 768)


def gpt2(tokens: int) -> Case:
    model = transformers.AutoModelForCausalLM.from_pretrained("openai-community/gpt2").eval()
    return lambda ids: model(ids, use_cache=False).logits, torch.randint(50257, (1, tokens))


def minilm(tokens: int) -> Case:
    model = transformers.AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2").eval()
    return lambda ids: model(ids).last_hidden_state, torch.randint(30000, (1, tokens))


def smollm2(tokens: int) -> Case:
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).eval()
    return lambda ids: model(ids, use_cache=False).logits, torch.randint(49152, (1, tokens))


COMPILED = {"mlp": mlp, "block": block, "gpt2": gpt2, "minilm": minilm, "smollm2": smollm2}


def print_compiled(names: list[str], rounds: int) -> None:
    print("| Model | Tokens | Eager ms | Inductor ms | qmill ms | Over eager | Over Inductor |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name in names:
        for tokens in (1, 128):
            torch.compiler.reset()
            model, x = COMPILED[name](tokens)
            forms = [torch.compile(model, backend=b) for b in ("inductor", qmill.torch.backend)]
            torch.testing.assert_close(forms[1](x), model(x), rtol=1e-3, atol=1e-3)
            calls = [functools.partial(form, x) for form in (model, *forms)]
            eager, inductor, ours = (1e3 * s for s in timing.median_seconds(calls, rounds))
            times = f"{eager:.1f} | {inductor:.1f} | {ours:.1f}"
            print(f"| {name} | {tokens} | {times} | {eager / ours:.2f}× | {inductor / ours:.2f}× |")


def llama_1b() -> Any:
    """Random weights in the shape of Llama 3.2 1B."""
    config = transformers.LlamaConfig(
        vocab_size=128256,
        hidden_size=2048,
        intermediate_size=8192,
        num_hidden_layers=16,
        num_attention_heads=32,
        num_key_value_heads=8,
        tie_word_embeddings=True,
    )
    return transformers.AutoModelForCausalLM.from_config(config, dtype=torch.float32).eval()


def linear_layers(model: Any) -> Callable[[], Any]:
    layers = [module for module in model.modules() if hasattr(module, "in_features")]
    inputs = [torch.randn(1, layer.in_features) for layer in layers]
    return lambda: [layer(x) for layer, x in zip(layers, inputs, strict=True)]


def forward(model: Any, tokens: int) -> Callable[[], Any]:
    return functools.partial(model, torch.randint(1000, (1, tokens)), logits_to_keep=1)


def print_quantized(rounds: int) -> None:
    model = llama_1b()
    shared = {id(parameter): parameter for parameter in model.parameters()}
    quantized = qmill.torch.quantize_(copy.deepcopy(model, shared), "q4_k")
    print("\n| Llama 1B | Eager f32 ms | Q4_K ms | Speed |\n|---|--:|--:|--:|")
    for name, make in {
        "one token, the linear layers": linear_layers,
        "one token, the whole model": functools.partial(forward, tokens=1),
        "128 tokens, the whole model": functools.partial(forward, tokens=128),
    }.items():
        eager, ours = timing.median_seconds([make(model), make(quantized)], rounds)
        print(f"| {name} | {eager * 1e3:.1f} | {ours * 1e3:.1f} | {eager / ours:.2f}× |")


def main() -> None:
    known = [*COMPILED, "quantized"]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(known))
    parser.add_argument("--rounds", type=int, default=11)
    arguments = parser.parse_args()
    names = arguments.names or known
    if unknown := set(names) - set(known):
        parser.error(f"there is no model {min(unknown)!r}")
    timing.keep_freed_memory()
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    print(f"PyTorch {torch.__version__}, {torch.get_num_threads()} threads.\n")
    print_compiled([name for name in names if name in COMPILED], arguments.rounds)
    if "quantized" in names:
        print_quantized(arguments.rounds)


if __name__ == "__main__":
    main()
