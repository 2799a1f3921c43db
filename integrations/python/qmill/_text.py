"""Tokenizers, chat formats and sampling: qmill/text.h."""

import ctypes
import dataclasses
import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from ctypes import POINTER, byref, c_bool, c_char_p, c_int32, c_size_t, c_uint32, c_void_p
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qmill import _abi
from qmill._gguf import GGUF
from qmill._library import Handle, c_string, declare, declare_checked, result_in, unsigned

_Tokens = POINTER(_abi.qm_tokens)
_String = POINTER(_abi.qm_string)

_release_tokens = declare("qm_tokens_release", None, _Tokens)
_load = declare_checked("qm_tokenizer_load", c_void_p, c_void_p)
_release = declare("qm_tokenizer_release", None, c_void_p)
_encode = declare_checked("qm_tokenizer_encode", c_void_p, c_char_p, c_size_t, c_uint32, _Tokens)
_is_end = declare("qm_tokenizer_is_end", c_bool, c_void_p, c_int32)
_create_detokenizer = declare_checked("qm_detokenizer_create", c_void_p, c_uint32, c_void_p)
_release_detokenizer = declare("qm_detokenizer_release", None, c_void_p)
_push = declare_checked("qm_detokenizer_push", c_void_p, c_int32, _String)
_finish = declare("qm_detokenizer_finish", None, c_void_p, _String)
_create_chat = declare_checked("qm_chat_create", c_void_p, c_char_p, c_void_p)
_release_chat = declare("qm_chat_release", None, c_void_p)
_encode_chat = declare_checked("qm_chat_encode", c_void_p, c_void_p, c_size_t, _Tokens)
_create_sampler = declare_checked(
    "qm_sampler_create", c_uint32, POINTER(_abi.qm_sampler_options), c_void_p
)
_release_sampler = declare("qm_sampler_release", None, c_void_p)
_pick = declare_checked("qm_sampler_pick", c_void_p, c_void_p, c_void_p, c_size_t, POINTER(c_int32))

_ROLES = {
    "system": _abi.QM_ROLE_SYSTEM,
    "user": _abi.QM_ROLE_USER,
    "assistant": _abi.QM_ROLE_ASSISTANT,
}

Message = Mapping[str, str]
"""Has a "role" and a "content", as in transformers."""


def _collect(encode: Any, *arguments: object) -> list[int]:
    tokens = _abi.qm_tokens()
    try:
        encode(*arguments, tokens)
        return list(tokens.ids[: tokens.count])
    finally:
        _release_tokens(tokens)


def _text_of(string: _abi.qm_string) -> str:
    return ctypes.string_at(string.data, string.length).decode()


class Tokenizer(Handle):
    """The tokenizer of a GGUF."""

    def __init__(self, file: GGUF) -> None:
        super().__init__(_release, file)
        _load(file._handle, result_in(self))

    def encode(
        self, text: str, *, add_special: bool = True, parse_special: bool = False
    ) -> list[int]:
        """Adds BOS and EOS where the model asks; can read "<|im_end|>" and the like as tokens."""
        flags = _abi.QM_ENCODE_ADD_SPECIAL if add_special else 0
        flags |= _abi.QM_ENCODE_PARSE_SPECIAL if parse_special else 0
        encoded = text.encode()
        return _collect(_encode, self, encoded, len(encoded), flags)

    def encode_chat(self, messages: Sequence[Message], *, format: str | None = None) -> list[int]:
        """The prompt that asks for the next reply. A message's text never becomes a marker."""
        chat = Handle(_release_chat, self)
        _create_chat(self, None if format is None else c_string(format), result_in(chat))
        texts = [message["content"].encode() for message in messages]
        structs = (_abi.qm_message * len(texts))()
        for struct, message, text in zip(structs, messages, texts, strict=True):
            if message["role"] not in _ROLES:
                raise ValueError(f"a role is one of {list(_ROLES)}, not {message['role']!r}")
            struct.role = _ROLES[message["role"]]
            struct.text = _abi.qm_string(ctypes.cast(c_char_p(text), c_void_p), len(text))
        return _collect(_encode_chat, chat, structs, len(structs))

    def decode(self, tokens: Iterable[int], *, show_special: bool = False) -> str:
        flags = _abi.QM_DECODE_NEW_TEXT | (_abi.QM_DECODE_SHOW_SPECIAL if show_special else 0)
        return "".join(spell(self, tokens, flags, mark_cut=True))

    def is_end(self, token: int) -> bool:
        """Whether the token ends a text, or a turn in a chat."""
        return bool(_is_end(self, unsigned("a token", token, 31)))


def spell(
    tokenizer: Tokenizer, tokens: Iterable[int], flags: int, *, mark_cut: bool = False
) -> Iterator[str]:
    """Whole characters, as soon as tokens complete them."""
    detokenizer = Handle(_release_detokenizer, tokenizer)
    _create_detokenizer(tokenizer, flags, result_in(detokenizer))
    text = _abi.qm_string()
    for token in tokens:
        _push(detokenizer, unsigned("a token", token, 31), text)
        if text.length > 0:
            yield _text_of(text)
    _finish(detokenizer, text)
    if mark_cut and text.length > 0:
        yield _text_of(text)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Sampling:
    """How a token is picked, with llama.cpp's defaults. A temperature of 0 takes the likeliest."""

    temperature: float = 0.8
    top_k: int = 40
    top_p: float = 0.95
    min_p: float = 0.05
    repeat_penalty: float = 1.0
    repeat_last_n: int = 64
    seed: int | None = None


class Sampler(Handle):
    def __init__(self, vocab_size: int, sampling: Sampling) -> None:
        super().__init__(_release_sampler)
        self._recent = unsigned("repeat_last_n", sampling.repeat_last_n)
        unsigned("top_k", sampling.top_k)
        seed = secrets.randbits(64) if sampling.seed is None else sampling.seed
        fields = dataclasses.asdict(sampling) | {"seed": unsigned("seed", seed, 64)}
        _create_sampler(vocab_size, _abi.qm_sampler_options(**fields), result_in(self))

    def pick(self, logits: NDArray[np.float32], history: list[int]) -> int:
        recent = np.array(history[max(0, len(history) - self._recent) :], np.int32)
        token = c_int32()
        _pick(self, logits.ctypes.data, recent.ctypes.data, len(recent), byref(token))
        return token.value
