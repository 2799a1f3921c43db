"""Tokenizers and chat templates: qmill/text.h."""

import ctypes
import json
from collections.abc import Iterable, Mapping, Sequence
from ctypes import POINTER, c_bool, c_char_p, c_int32, c_size_t, c_uint32, c_void_p
from typing import Any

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
_create_chat_from_template = declare_checked(
    "qm_chat_create_from_template", c_void_p, c_char_p, c_size_t, c_void_p
)
_release_chat = declare("qm_chat_release", None, c_void_p)
_encode_chat = declare_checked("qm_chat_encode_json", c_void_p, c_char_p, c_size_t, _Tokens)
_token_bytes = declare_checked(
    "qm_tokenizer_token_bytes", c_void_p, c_int32, c_char_p, POINTER(c_size_t)
)

Message = Mapping[str, Any]
"""Has a "role", and a "content" or "tool_calls", as in transformers."""


def _collect(encode: Any, *arguments: object) -> list[int]:
    tokens = _abi.qm_tokens()
    try:
        encode(*arguments, tokens)
        return list(tokens.ids[: tokens.count])
    finally:
        _release_tokens(tokens)


def checked_token(token: int) -> int:
    return unsigned("a token", token, 31)


def text_of(string: _abi.qm_string) -> str:
    return ctypes.string_at(string.data, string.length).decode()


def string_of(text: str) -> _abi.qm_string:
    """The struct keeps the bytes alive, as does an array that it is put in."""
    encoded = text.encode()
    return _abi.qm_string(ctypes.cast(ctypes.create_string_buffer(encoded), c_void_p), len(encoded))


def _checked(index: int, message: object) -> dict[str, Any]:
    if not isinstance(message, Mapping):
        raise TypeError(
            f'message {index} must be a dict with a "role" and a "content", '
            f"not {type(message).__name__}"
        )
    for key in ["role"] if "tool_calls" in message else ["role", "content"]:
        if key not in message:
            raise TypeError(f'message {index} has no "{key}"')
        if not isinstance(message[key], str if key == "role" else str | list):
            found = type(message[key]).__name__
            raise TypeError(f'the "{key}" of message {index} must be a str, not {found}')
    return dict(message)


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

    def encode_chat(
        self,
        messages: Sequence[Message],
        *,
        format: str | None = None,
        template: str | None = None,
        tools: Sequence[Mapping[str, Any]] | None = None,
        variables: Mapping[str, Any] | None = None,
    ) -> list[int]:
        """The prompt that asks for the next reply. A message's text never becomes a marker.

        A `format` that is built in, or the text of a Jinja `template`, replaces the model's own.
        `variables` are the template's, such as {"enable_thinking": False}.
        """
        chat = self._chat(format, template)
        if isinstance(messages, str | bytes | Mapping) or not isinstance(messages, Iterable):
            raise TypeError(f"messages must be a list of dicts, not {type(messages).__name__}")
        given = {"tools": tools, **(variables or {})}
        given["messages"] = [_checked(index, message) for index, message in enumerate(messages)]
        text = json.dumps(given, ensure_ascii=False, allow_nan=False).encode()
        return _collect(_encode_chat, chat, text, len(text))

    def _chat(self, format: str | None, template: str | None) -> Handle:
        chat = Handle(_release_chat, self)
        if template is None:
            _create_chat(self, None if format is None else c_string(format), result_in(chat))
        elif format is None:
            source = template.encode()
            _create_chat_from_template(self, source, len(source), result_in(chat))
        else:
            raise ValueError("give a format or a template, not both")
        return chat

    def decode(self, tokens: Iterable[int], *, show_special: bool = False) -> str:
        flags = _abi.QM_DECODE_NEW_TEXT | (_abi.QM_DECODE_SHOW_SPECIAL if show_special else 0)
        detokenizer = Handle(_release_detokenizer, self)
        _create_detokenizer(self, flags, result_in(detokenizer))
        pieces = []
        text = _abi.qm_string()
        for token in tokens:
            _push(detokenizer, checked_token(token), text)
            pieces.append(text_of(text))
        _finish(detokenizer, text)
        return "".join(pieces) + text_of(text)

    def token_bytes(self, token: int) -> bytes:
        """What the token stands for, perhaps part of a character; b"" for a control token."""
        buffer = ctypes.create_string_buffer(_abi.QM_MOST_TOKEN_BYTES)
        length = c_size_t()
        _token_bytes(self, checked_token(token), buffer, length)
        return ctypes.string_at(buffer, length.value)

    def is_end(self, token: int) -> bool:
        """Whether the token ends a text, or a turn in a chat."""
        return bool(_is_end(self, checked_token(token)))
