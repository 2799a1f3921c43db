"""Models, and generating text with them: qmill/model.h."""

import contextlib
import itertools
import os
from collections.abc import Iterator, Sequence
from ctypes import POINTER, c_size_t, c_void_p
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from qmill import _abi
from qmill._device import Device, as_device
from qmill._gguf import GGUF
from qmill._library import Handle, declare, declare_checked, decode, result_in, unsigned
from qmill._text import Message, Sampler, Sampling, Tokenizer, spell

_load = declare_checked("qm_model_load", c_void_p, c_void_p, c_void_p)
_release = declare("qm_model_release", None, c_void_p)
_info = declare("qm_model_get_info", POINTER(_abi.qm_model_info), c_void_p)
_create_context = declare_checked(
    "qm_context_create", c_void_p, POINTER(_abi.qm_context_options), c_void_p
)
_release_context = declare("qm_context_release", None, c_void_p)
_eval = declare_checked("qm_context_eval", c_void_p, c_void_p, c_size_t, c_size_t, c_void_p)
_truncate = declare("qm_context_truncate", None, c_void_p, c_size_t)

_SLICE = 512  # tokens of a prompt between looks for Ctrl-C
_CACHE_TYPES = {"f16": _abi.QM_CACHE_F16, "f32": _abi.QM_CACHE_F32, "q8_0": _abi.QM_CACHE_Q8_0}


def _cache_type(argument: str, name: str) -> int:
    if name not in _CACHE_TYPES:
        raise ValueError(f"{argument} must be one of {', '.join(_CACHE_TYPES)}, not {name!r}")
    return _CACHE_TYPES[name]


class _Context(Handle):
    """A KV cache, and the tokens that it holds."""

    def __init__(self, model: Handle, options: _abi.qm_context_options) -> None:
        super().__init__(_release_context, model)
        _create_context(model, options, result_in(self))
        self.tokens: list[int] = []

    def keep(self, length: int) -> None:
        del self.tokens[length:]
        _truncate(self, length)

    def keep_start_of(self, prompt: list[int]) -> None:
        """Keeps the shared prefix, but never the prompt's last token, whose logits are needed."""
        pairs = zip(self.tokens, prompt[:-1], strict=False)
        self.keep(sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], pairs)))

    def append(self, tokens: list[int], logits: NDArray[np.float32]) -> None:
        """If `logits` has n rows, fills it with the logits of the last n tokens."""
        silent = len(tokens) - len(logits)
        for first in range(0, len(tokens), _SLICE):
            ids = np.array(tokens[first : first + _SLICE], np.int32)
            out = logits[max(0, first - silent) : max(0, first + len(ids) - silent)]
            _eval(self, ids.ctypes.data, len(ids), len(out), out.ctypes.data)
            self.tokens += ids.tolist()


class Model:
    """A language model on a device. Any number of threads can generate with it at once.

    `context` is the most tokens that a prompt and its reply can have together. The model keeps the
    KV cache of its latest text, so a conversation pays only for what each turn adds. The cache's
    keys and values can each be "f16", "f32" or "q8_0".
    """

    def __init__(
        self,
        file: GGUF | str | os.PathLike[str],
        device: Device | str = "cpu",
        *,
        context: int = 4096,
        cache_type_k: str = "f16",
        cache_type_v: str = "f16",
    ) -> None:
        self.file = file if isinstance(file, GGUF) else GGUF(file)
        self.device = as_device(device)
        self._context_options = _abi.qm_context_options(
            capacity=unsigned("context", context),
            key_type=_cache_type("cache_type_k", cache_type_k),
            value_type=_cache_type("cache_type_v", cache_type_v),
        )
        self._handle = Handle(_release, self.file, self.device)
        _load(self.device, self.file._handle, result_in(self._handle))
        info = _info(self._handle).contents
        self.architecture = decode(info.architecture)
        self.vocab_size: int = info.vocab_size
        self.parameters: int = info.parameters
        self._idle: list[_Context] = []

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer(self.file)

    def generate(
        self, prompt: str, *, max_tokens: int | None = None, sampling: Sampling | None = None
    ) -> Iterator[str]:
        """Continues a text, and yields each piece as it comes."""
        tokens = self._sample(self.tokenizer.encode(prompt), max_tokens, sampling)
        return spell(self.tokenizer, tokens, 0 if prompt else _abi.QM_DECODE_NEW_TEXT)

    def chat(
        self,
        messages: str | Sequence[Message],
        *,
        max_tokens: int | None = None,
        sampling: Sampling | None = None,
        format: str | None = None,
    ) -> Iterator[str]:
        """Answers a question or a conversation, and yields each piece as it comes."""
        if isinstance(messages, str):
            messages = [{"role": "user", "content": messages}]
        prompt = self.tokenizer.encode_chat(messages, format=format)
        tokens = self._sample(prompt, max_tokens, sampling)
        return spell(self.tokenizer, tokens, _abi.QM_DECODE_NEW_TEXT)

    def logits(self, tokens: Sequence[int]) -> NDArray[np.float32]:
        """A row for each token: the scores of the one that follows it."""
        ids = [unsigned("a token", int(token), 31) for token in tokens]
        logits = np.empty((len(ids), self.vocab_size), np.float32)
        with self._context() as context:
            context.keep(0)
            context.append(ids, logits)
        return logits

    @contextlib.contextmanager
    def _context(self) -> Iterator[_Context]:
        try:
            context = self._idle.pop()
        except IndexError:
            context = _Context(self._handle, self._context_options)
        try:
            yield context
        finally:
            self._idle[:] = [context]

    def _sample(
        self, prompt: list[int], max_tokens: int | None, sampling: Sampling | None
    ) -> Iterator[int]:
        if not prompt:
            raise ValueError("the prompt is empty, and the model has no token to begin a text with")
        steps = range(2**32 if max_tokens is None else unsigned("max_tokens", max_tokens))
        sampler = Sampler(self.vocab_size, sampling or Sampling())
        logits = np.empty((1, self.vocab_size), np.float32)
        with self._context() as context:
            context.keep_start_of(prompt)
            news = prompt[len(context.tokens) :]
            for _ in steps:
                context.append(news, logits)
                token = sampler.pick(logits, context.tokens)
                if self.tokenizer.is_end(token):
                    return
                yield token
                news = [token]
