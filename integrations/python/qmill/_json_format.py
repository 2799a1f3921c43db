"""Masks that keep a reply within a JSON schema. Only this module needs llguidance."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qmill._text import Tokenizer

try:
    import llguidance
except ImportError as error:
    raise ImportError("response_format needs llguidance: pip install 'qmill[json]'") from error

# With free whitespace, a small model may never get past it.
_STYLE: Any = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}


def schema_of(response_format: Mapping[str, Any]) -> dict[str, Any]:
    """Takes OpenAI's two JSON formats, llama-cpp-python's, or a schema itself."""
    if not isinstance(response_format, Mapping):
        raise TypeError(f"response_format must be a dict, not {type(response_format).__name__}")
    if response_format.get("type") == "json_object":
        return dict(response_format.get("schema", {"type": "object"}))
    if response_format.get("type") != "json_schema":
        return dict(response_format)
    try:
        return dict(response_format["json_schema"]["schema"])
    except (KeyError, TypeError):
        raise ValueError('the "json_schema" format needs ["json_schema"]["schema"]') from None


class _Vocabulary:
    """A tokenizer in the form that llguidance reads. There, byte 255 marks a control token."""

    def __init__(self, tokenizer: Tokenizer, size: int) -> None:
        self.tokenizer = tokenizer
        self.ends = [token for token in range(size) if tokenizer.is_end(token)]
        if not self.ends:
            raise ValueError("response_format needs a model with a token that ends its text")
        self.tokens = [tokenizer.token_bytes(token) for token in range(size)]
        self.special_token_ids = [
            token for token in range(size) if not self.tokens[token] or token in self.ends
        ]
        for token in self.special_token_ids:
            self.tokens[token] = b"\xff<[%d]>" % token
        self.eos_token_id = self.ends[0]
        self.bos_token_id = None

    def __call__(self, text: bytes) -> list[int]:
        """SentencePiece would add a space to the text, so a line break then takes that."""
        tokens = self.tokenizer.encode(text.decode(), add_special=False)
        if b"".join(self.tokens[token] for token in tokens) == text:
            return tokens
        start = self.tokenizer.encode("\n", add_special=False)
        return self.tokenizer.encode("\n" + text.decode(), add_special=False)[len(start) :]


def index_vocabulary(tokenizer: Tokenizer, size: int) -> llguidance.LLTokenizer:
    vocabulary = _Vocabulary(tokenizer, size)
    return llguidance.LLTokenizer(
        llguidance.TokenizerWrapper(vocabulary), eos_token=vocabulary.ends
    )


class SchemaMask:
    """Follows one reply."""

    def __init__(self, vocabulary: llguidance.LLTokenizer, schema: dict[str, Any]) -> None:
        grammar = llguidance.LLMatcher.grammar_from_json_schema(schema, defaults=_STYLE)
        self.matcher = llguidance.LLMatcher(vocabulary, grammar, log_level=0)
        self.size = vocabulary.vocab_size
        self.check()

    def check(self) -> None:
        if self.matcher.is_error():
            raise ValueError(f"response_format: {self.matcher.get_error()}")

    def __call__(self, tokens: list[int]) -> NDArray[np.bool_]:
        self.matcher.consume_tokens(tokens[-1:])
        bits = np.frombuffer(self.matcher.compute_bitmask(), np.uint8)
        self.check()
        return np.unpackbits(bits, count=self.size, bitorder="little").view(np.bool_)
