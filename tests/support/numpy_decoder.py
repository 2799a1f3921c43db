"""The decoder in plain NumPy and float64, for the models of support.models."""

import numpy as np


def rms_norm(x, gain):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5) * gain


def softmax(x):
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def silu(x):
    return x / (1 + np.exp(-x))


class Decoder:
    def __init__(self, model, tensors, cache=np.float16):
        self.model = model
        self.cache = cache
        self.tensors = {name: values.astype(np.float64) for name, values in tensors.items()}
        self.head_size = model.head_size or model.width // model.heads

    def logits(self, ids):
        x = self.tensors["token_embd.weight"][ids]
        for layer in range(self.model.layers):
            block = f"blk.{layer}."
            feed_forward = self.experts if self.model.experts else self.dense
            x = x + self.attention(layer, self.norm(block + "attn_norm", x))
            x = x + feed_forward(block, self.norm(block + "ffn_norm", x))
        output = "token_embd" if self.model.tied else "output"
        return self.linear(output, self.norm("output_norm", x))

    def norm(self, name, x):
        return rms_norm(x, self.tensors[name + ".weight"])

    def linear(self, name, x):
        return x @ self.tensors[name + ".weight"].T + self.tensors.get(name + ".bias", 0)

    def frequencies(self):
        """The angle of each pair for one position, and the factor on queries and keys."""
        model, pairs = self.model, np.arange(self.head_size // 2)
        plain = model.rope_base ** (-pairs / len(pairs)) / self.tensors.get("rope_freqs.weight", 1)
        if model.rope_scaling != "yarn":
            return plain / (model.rope_scale if model.rope_scaling else 1), 1
        wavelengths = model.context / model.rope_scale / np.array([32, 1])
        fast, slow = len(pairs) * np.log(wavelengths / (2 * np.pi)) / np.log(model.rope_base)
        ramp = np.interp(pairs, [max(0, np.floor(fast)), np.ceil(slow)], [1, 1 / model.rope_scale])
        return plain * ramp, 1 + 0.1 * np.log(model.rope_scale)

    def rope(self, x):
        frequencies, magnitude = self.frequencies()
        turns = magnitude * np.exp(1j * np.arange(len(x))[:, None, None] * frequencies)
        if self.model.has_adjacent_rope_pairs:
            return (x.view(np.complex128) * turns).view(np.float64)
        real, imaginary = np.split(x, 2, -1)
        turned = (real + 1j * imaginary) * turns
        return np.concatenate([turned.real, turned.imag], -1)

    def heads(self, name, x):
        count = self.model.heads if name.endswith("attn_q") else self.model.kv_heads
        heads = self.linear(name, x).reshape(len(x), count, -1)
        return self.norm(name + "_norm", heads) if name + "_norm.weight" in self.tensors else heads

    def visible(self, layer, count):
        """Whether each query sees each position."""
        pattern = self.model.window_pattern
        if isinstance(pattern, int):
            slides = layer % pattern < pattern - 1
        else:
            slides = pattern is None or pattern[layer]
        distances = np.arange(count)[:, None] - np.arange(count)
        reach = self.model.window if slides and self.model.window else count
        return (distances >= 0) & (distances < reach)

    def attention(self, layer, x):
        block = f"blk.{layer}."
        q, k, v = (self.heads(block + "attn_" + part, x) for part in "qkv")
        if self.model.architecture != "smollm3" or layer % 4 != 3:
            q, k = self.rope(q), self.rope(k)
        group = self.model.heads // self.model.kv_heads
        k, v = (cached.astype(self.cache).repeat(group, 1) for cached in (k, v))
        scores = np.einsum("thk,phk->htp", q, k) / np.sqrt(self.head_size)
        weights = softmax(np.where(self.visible(layer, len(x)), scores, -np.inf))
        attended = np.einsum("htp,phk->thk", weights, v).reshape(len(x), -1)
        return self.linear(block + "attn_output", attended)

    def dense(self, block, x):
        hidden = silu(self.linear(block + "ffn_gate", x)) * self.linear(block + "ffn_up", x)
        return self.linear(block + "ffn_down", hidden)

    def experts(self, block, x):
        gate, up, down = (
            self.tensors[f"{block}ffn_{n}_exps.weight"] for n in ("gate", "up", "down")
        )
        out = np.zeros_like(x)
        for token, shares in enumerate(softmax(self.linear(block + "ffn_gate_inp", x))):
            chosen = np.argsort(-shares)[: self.model.experts_used]
            for e in chosen:
                hidden = silu(gate[e] @ x[token]) * (up[e] @ x[token])
                out[token] += shares[e] / shares[chosen].sum() * (down[e] @ hidden)
        return out
