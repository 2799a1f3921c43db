"""Small seeded GGUF models, written by the `gguf` package and so independent of qmill."""

from dataclasses import dataclass

import gguf
import numpy as np

SPECIAL_TOKENS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
MERGES = ["Ġ t", "h e", "Ġt he", "i n", "Ġ a", "e r", "l l", "he ll", "hell o"]
CHATML = (
    "{% for message in messages %}"
    "{{ '<|im_start|>' + message['role'] + '\n' + message['content'] + '<|im_end|>\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"
)


def byte_tokens():
    """The characters that stand for bytes 0 to 255 in a byte-level BPE vocabulary."""
    visible = {*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)}
    substitutes = iter(range(0x100, 0x200))
    return [chr(byte if byte in visible else next(substitutes)) for byte in range(256)]


def bpe_tokens():
    """Token i is byte i. Then come the results of MERGES."""
    return byte_tokens() + [merge.replace(" ", "") for merge in MERGES]


@dataclass(frozen=True)
class Model:
    """A model's shape. `Model(architecture="qwen2", tied=True).write(path)` makes the file."""

    architecture: str = "llama"
    layers: int = 2
    width: int = 64
    ffn_width: int = 128
    heads: int = 4
    kv_heads: int = 2
    head_size: int | None = None  # default: width / heads
    value_size: int | None = None  # default: the head size
    window: int | None = None
    window_pattern: tuple[bool, ...] | int | None = None  # which layers slide; default: all
    vocab_size: int = 288
    context: int = 256
    qkv_biases: bool | None = None  # default: for qwen2
    output_biases: bool = False  # on attn_output
    ffn_biases: bool = False
    qk_norms: bool | None = None  # default: for qwen3 and qwen3moe
    tied: bool = False
    experts: int = 0
    experts_used: int = 2
    rope_base: float = 10000.0
    rope_factors: bool = False  # a rope_freqs tensor, as in Llama 3
    rope_scaling: str | None = None  # "linear" or "yarn"
    rope_scale: float = 4.0
    tokenizer: str = "no_vocab"  # or "bpe"
    chat_template: str | None = None
    matrix_type: str = "f32"  # any type that the gguf package encodes, such as f16 or q8_0
    seed: int = 1

    @property
    def has_adjacent_rope_pairs(self):
        return self.architecture in ("llama", "smollm3")

    def write(self, path, *, metadata=None, tensors=None, **writer_options):
        """Writes the file and returns `path`.

        `metadata` and `tensors` add or replace entries, and a None removes one.
        """
        writer = gguf.GGUFWriter(path, self.architecture, **writer_options)
        for key, value in (self.metadata() | (metadata or {})).items():
            if value is not None:
                _add_entry(writer, key, value)
        for name, values in (self.tensors() | (tensors or {})).items():
            if values is not None:
                _add_tensor(writer, name, values, self.matrix_type)
        finish(writer)
        return path

    def metadata(self):
        shape = {
            "vocab_size": self.vocab_size,
            "block_count": self.layers,
            "context_length": self.context,
            "embedding_length": self.width,
            "feed_forward_length": self.ffn_width,
            "attention.head_count": self.heads,
            "attention.head_count_kv": self.kv_heads,
            "attention.key_length": self.head_size,
            "attention.value_length": self.value_size or self.head_size,
            "attention.sliding_window": self.window,
            "attention.sliding_window_pattern": self.window_pattern,
            "attention.layer_norm_rms_epsilon": 1e-5,
            "rope.freq_base": float(self.rope_base),
        }
        if self.rope_scaling:
            shape["rope.scaling.type"] = self.rope_scaling
            shape["rope.scaling.factor"] = float(self.rope_scale)
        if self.rope_scaling == "yarn":
            shape["rope.scaling.original_context_length"] = int(self.context / self.rope_scale)
        if self.experts:
            shape["expert_count"] = self.experts
            shape["expert_used_count"] = self.experts_used
        if self.architecture == "qwen3moe":
            shape["expert_feed_forward_length"] = self.ffn_width
        entries = {f"{self.architecture}.{key}": value for key, value in shape.items()}
        return entries | self._vocabulary()

    def _vocabulary(self):
        if self.tokenizer == "no_vocab":
            return {"tokenizer.ggml.model": "no_vocab"}
        words = bpe_tokens()
        padding = [f"[PAD{i}]" for i in range(len(words) + len(SPECIAL_TOKENS), self.vocab_size)]
        tokens = words + SPECIAL_TOKENS + padding
        kinds = (
            [gguf.TokenType.NORMAL] * len(words)
            + [gguf.TokenType.CONTROL] * len(SPECIAL_TOKENS)
            + [gguf.TokenType.UNUSED] * len(padding)
        )
        return {
            "tokenizer.ggml.model": "gpt2",
            "tokenizer.ggml.pre": "gpt-2",
            "tokenizer.ggml.tokens": tokens,
            "tokenizer.ggml.token_type": [int(kind) for kind in kinds],
            "tokenizer.ggml.merges": MERGES,
            "tokenizer.ggml.bos_token_id": tokens.index("<|endoftext|>"),
            "tokenizer.ggml.eos_token_id": tokens.index("<|im_end|>"),
            "tokenizer.ggml.add_bos_token": False,
            "tokenizer.chat_template": self.chat_template,
        }

    def tensors(self):
        """Float32 arrays by name, scaled so that activations stay near 1."""
        random = np.random.default_rng(self.seed)
        tensors = {}
        for name, shape in self.shapes().items():
            if name == "rope_freqs.weight":
                values = np.linspace(1, 8, shape[0])
            elif name.endswith("norm.weight"):
                values = random.uniform(0.5, 1.5, shape)
            elif name.endswith(".bias"):
                values = random.normal(0, 0.3, shape)
            else:
                values = random.normal(0, shape[-1] ** -0.5, shape)
            tensors[name] = values.astype(np.float32)
        return tensors

    def shapes(self):
        """In NumPy's order, with the row length last."""
        head_size = self.head_size or self.width // self.heads
        shapes = {"token_embd.weight": (self.vocab_size, self.width)}
        if self.rope_factors:
            shapes["rope_freqs.weight"] = (head_size // 2,)
        block = self._attention_shapes(head_size) | self._ffn_shapes()
        for layer in range(self.layers):
            shapes |= {f"blk.{layer}.{name}": shape for name, shape in block.items()}
        shapes["output_norm.weight"] = (self.width,)
        if not self.tied:
            shapes["output.weight"] = (self.vocab_size, self.width)
        return shapes

    def _attention_shapes(self, head_size):
        biases = self.architecture == "qwen2" if self.qkv_biases is None else self.qkv_biases
        norms = self.architecture.startswith("qwen3") if self.qk_norms is None else self.qk_norms
        shapes = {"attn_norm.weight": (self.width,)}
        value_size = self.value_size or head_size
        rows = {
            "q": self.heads * head_size,
            "k": self.kv_heads * head_size,
            "v": self.kv_heads * value_size,
        }
        for name, count in rows.items():
            shapes[f"attn_{name}.weight"] = (count, self.width)
            if biases:
                shapes[f"attn_{name}.bias"] = (count,)
        if norms:
            shapes["attn_q_norm.weight"] = shapes["attn_k_norm.weight"] = (head_size,)
        shapes["attn_output.weight"] = (self.width, self.heads * value_size)
        if self.output_biases:
            shapes["attn_output.bias"] = (self.width,)
        return shapes

    def _ffn_shapes(self):
        widening = (self.ffn_width, self.width)
        shapes = {"ffn_norm.weight": (self.width,)}
        if self.experts:
            shapes["ffn_gate_inp.weight"] = (self.experts, self.width)
        for name, shape in {"gate": widening, "up": widening, "down": widening[::-1]}.items():
            if self.experts:
                shapes[f"ffn_{name}_exps.weight"] = (self.experts, *shape)
            else:
                shapes[f"ffn_{name}.weight"] = shape
            if self.ffn_biases:
                shapes[f"ffn_{name}.bias"] = shape[:1]
        return shapes


def _add_entry(writer, key, value):
    adders = {
        bool: writer.add_bool,
        int: writer.add_uint32,
        float: writer.add_float32,
        str: writer.add_string,
        list: writer.add_array,
        tuple: writer.add_array,
    }
    adders[type(value)](key, value)


def _add_tensor(writer, name, values, matrix_type):
    is_matrix = values.ndim > 1 and "ffn_gate_inp" not in name
    kind = gguf.GGMLQuantizationType[matrix_type.upper() if is_matrix else "F32"]
    writer.add_tensor(name, gguf.quantize(values, kind), raw_dtype=kind)


def read_metadata(path):
    """A GGUF's metadata as Python values, by key."""
    fields = gguf.GGUFReader(path).fields
    return {key: field.contents() for key, field in fields.items() if not key.startswith("GGUF.")}


def read_types(path):
    """The lower-case type of each tensor, by name."""
    return {
        tensor.name: tensor.tensor_type.name.lower() for tensor in gguf.GGUFReader(path).tensors
    }


def read_tensors(path):
    """Decoded values by name, with the row length last."""
    tensors = gguf.GGUFReader(path).tensors
    return {tensor.name: gguf.dequantize(tensor.data, tensor.tensor_type) for tensor in tensors}


def nmse(values, reference):
    """The squared error over the reference's energy."""
    values, reference = np.asarray(values, np.float64), np.asarray(reference, np.float64)
    assert values.shape == reference.shape
    return float(((values - reference) ** 2).sum() / (reference**2).sum())


def finish(writer):
    """Writes out what a GGUFWriter has been given."""
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
