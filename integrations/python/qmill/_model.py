"""Models, and generating text with them: qmill/model.h."""

import logging
import operator
import os
import threading
from collections.abc import Mapping, Sequence
from ctypes import POINTER, c_size_t, c_void_p, pointer
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from qmill import _abi
from qmill._device import Device, as_device
from qmill._gguf import GGUF
from qmill._library import (
    Error,
    Handle,
    Status,
    address_of,
    declare,
    declare_checked,
    decode,
    result_in,
    unsigned,
)
from qmill._reply import Mask, Reply, ReplyOptions, Request, request_options
from qmill._sampling import recommended_by
from qmill._text import Message, Tokenizer, checked_token

if TYPE_CHECKING:
    from typing_extensions import Unpack

_load = declare_checked(
    "qm_model_load_for", c_void_p, c_void_p, POINTER(_abi.qm_context_options), c_void_p
)
_release = declare("qm_model_release", None, c_void_p)
_info = declare("qm_model_get_info", POINTER(_abi.qm_model_info), c_void_p)
_create_context = declare_checked(
    "qm_context_create", c_void_p, POINTER(_abi.qm_context_options), c_void_p
)
_release_context = declare("qm_context_release", None, c_void_p)
_eval = declare_checked("qm_context_eval", c_void_p, c_void_p, c_size_t, c_size_t, c_void_p)
_create_generator = declare_checked(
    "qm_generator_create", c_void_p, c_void_p, POINTER(_abi.qm_generator_options), c_void_p
)
_release_generator = declare("qm_generator_release", None, c_void_p)

_SLICE = 512  # tokens between looks for Ctrl-C
_CACHE_TYPES = {"f16": _abi.QM_CACHE_F16, "f32": _abi.QM_CACHE_F32, "q8_0": _abi.QM_CACHE_Q8_0}


def _cache_type(argument: str, name: str) -> int:
    if name not in _CACHE_TYPES:
        raise ValueError(f"{argument} must be one of {', '.join(_CACHE_TYPES)}, not {name!r}")
    return _CACHE_TYPES[name]


def _token_list(tokens: Sequence[int]) -> list[int]:
    return [checked_token(operator.index(token)) for token in tokens]


class Model:
    """A language model on a device. Threads that generate with it at once share its passes.

    `context` is the most tokens that a prompt and its reply can have together. Conversations stay
    in the KV cache, up to `cache_tokens` in all, so each pays only for what a turn adds. Its keys
    and values can each be "f16", "f32" or "q8_0". `draft` is a small model that guesses ahead, up
    to `draft_max` tokens; 0 turns all guessing off. Neither changes the text.
    """

    def __init__(
        self,
        file: GGUF | str | os.PathLike[str],
        device: Device | str = "cpu",
        *,
        context: int = 4096,
        cache_type_k: str = "f16",
        cache_type_v: str = "f16",
        cache_tokens: int = 0,
        draft: GGUF | str | os.PathLike[str] | None = None,
        draft_max: int | None = None,
    ) -> None:
        self.file = file if isinstance(file, GGUF) else GGUF(file)
        self.device = as_device(device)
        self._context_options = _abi.qm_context_options(
            capacity=unsigned("context", context) or 4096,
            key_type=_cache_type("cache_type_k", cache_type_k),
            value_type=_cache_type("cache_type_v", cache_type_v),
        )
        self._generator_options = _abi.qm_generator_options(
            context=pointer(self._context_options),
            cache_tokens=unsigned("cache_tokens", cache_tokens, 64),
        )
        if draft_max is not None:
            most = unsigned("draft_max", draft_max, 31)
            self._generator_options.draft_max = most or _abi.QM_NO_DRAFTS
        self._handle = Handle(_release, self.file, self.device)
        _load(self.device, self.file._handle, self._context_options, result_in(self._handle))
        info = _info(self._handle).contents
        self.architecture = decode(info.architecture)
        self.vocab_size: int = info.vocab_size
        self.parameters: int = info.parameters
        if info.unknown_key is not None:
            warning = "the model has the key %r, which qmill does not know; results may be wrong"
            logging.getLogger("qmill").warning(warning, decode(info.unknown_key))

        self._draft = None if draft is None else Model(draft, self.device)
        self._generator: Handle | None = None
        self._creating = threading.Lock()
        if draft is not None or draft_max or cache_tokens:
            self._get_generator()  # so that a mistake in them shows now

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer(self.file)

    @cached_property
    def _recommended(self) -> _abi.qm_sampler_options:
        return recommended_by(self.file)

    def generate(
        self,
        prompt: str | Sequence[int],
        *,
        parse_special: bool = False,
        **options: "Unpack[ReplyOptions]",
    ) -> Reply:
        """Continues a text or its tokens. `parse_special` reads "<|im_end|>" and the like in it."""
        if isinstance(prompt, bytes):
            raise TypeError("a prompt is a str or a list of tokens, not bytes")
        if not isinstance(prompt, str):
            return self._reply(_token_list(prompt), 0, options)
        tokens = self.tokenizer.encode(prompt, parse_special=parse_special)
        return self._reply(tokens, 0 if prompt else _abi.QM_DECODE_NEW_TEXT, options)

    def chat(
        self,
        messages: str | Sequence[Message],
        *,
        format: str | None = None,
        template: str | None = None,
        tools: Sequence[Mapping[str, Any]] | None = None,
        variables: Mapping[str, Any] | None = None,
        **options: "Unpack[ReplyOptions]",
    ) -> Reply:
        """Answers a question or a conversation. See Tokenizer.encode_chat() for the arguments."""
        if isinstance(messages, str):
            messages = [{"role": "user", "content": messages}]
        prompt = self.tokenizer.encode_chat(
            messages, format=format, template=template, tools=tools, variables=variables
        )
        is_new = messages[-1]["role"] != "assistant" or (variables or {}).get(
            "add_generation_prompt"
        )
        return self._reply(prompt, _abi.QM_DECODE_NEW_TEXT if is_new else 0, options)

    def logits(self, tokens: Sequence[int]) -> NDArray[np.float32]:
        """A row for each token: the scores of the one that follows it."""
        ids = np.array([checked_token(int(token)) for token in tokens], np.int32)
        if len(ids) > (capacity := self._context_options.capacity):
            raise Error(f"{len(ids)} tokens do not fit in a context of {capacity}", Status.LIMIT)
        if (ids >= self.vocab_size).any():
            raise Error(f"token {ids.max()} is not in the vocabulary of {self.vocab_size}")
        logits = np.empty((len(ids), self.vocab_size), np.float32)
        context = Handle(_release_context, self._handle)
        _create_context(self._handle, self._context_options, result_in(context))
        for first in range(0, len(ids), _SLICE):
            count = min(_SLICE, len(ids) - first)
            _eval(context, ids[first:].ctypes.data, count, count, logits[first:].ctypes.data)
        return logits

    def _get_generator(self) -> Handle:
        with self._creating:
            if self._generator is None:
                options, tokenizer = self._generator_options, self.tokenizer
                if self._draft is not None:
                    options.draft_model = address_of(self._draft._handle)
                    options.draft_tokenizer = address_of(self._draft.tokenizer)
                generator = Handle(_release_generator, self._handle, tokenizer, self._draft)
                _create_generator(self._handle, tokenizer, options, result_in(generator))
                self._generator = generator
            return self._generator

    @cached_property
    def _indexed_vocabulary(self) -> Any:
        from qmill._json_format import index_vocabulary

        return index_vocabulary(self.tokenizer, self.vocab_size)

    def _mask(self, options: ReplyOptions) -> Mask | None:
        response_format = options.get("response_format")
        if response_format is None or response_format == {"type": "text"}:
            return options.get("mask")
        if options.get("mask") is not None:
            raise ValueError("give a mask or a response_format, not both")
        from qmill._json_format import SchemaMask, schema_of

        return SchemaMask(self._indexed_vocabulary, schema_of(response_format))

    def _reply(self, prompt: list[int], flags: int, options: ReplyOptions) -> Reply:
        if unknown := options.keys() - ReplyOptions.__optional_keys__:
            raise TypeError(f"got an unexpected keyword argument {min(unknown)!r}")

        def prepare() -> Request:
            if not prompt:
                raise ValueError(
                    "the prompt is empty, and the model has no token to begin a text with"
                )
            return Request(
                self._get_generator(),
                request_options(prompt, flags, options, self._recommended),
                self._mask(options),
                self.vocab_size,
                self._context_options.capacity,
            )

        return Reply(len(prompt), prepare)
