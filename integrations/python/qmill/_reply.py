"""Replies from a model's generator: qmill/generate.h."""

import asyncio
import dataclasses
import operator
import threading
from collections.abc import AsyncIterator, Callable, Generator, Mapping, Sequence
from ctypes import POINTER, c_int32, c_void_p, pointer
from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray

from qmill import _abi
from qmill._library import Error, Handle, Status, declare, declare_checked, result_in, unsigned
from qmill._sampling import Sampling, sampler_options
from qmill._text import checked_token, string_of, text_of

_start = declare_checked("qm_request_start", c_void_p, POINTER(_abi.qm_request_options), c_void_p)
_release = declare("qm_request_release", None, c_void_p)
_cancel = declare("qm_request_cancel", None, c_void_p)
_next = declare_checked("qm_request_next", c_void_p, POINTER(_abi.qm_piece))

_REASONS = {
    _abi.QM_FINISH_END: "end",
    _abi.QM_FINISH_STOP: "stop",
    _abi.QM_FINISH_MAX_TOKENS: "max_tokens",
    _abi.QM_FINISH_CONTEXT_FULL: "context_full",
    _abi.QM_FINISH_CANCELLED: "cancelled",
}

Mask = Callable[[list[int]], NDArray[np.bool_]]
"""Takes the reply's tokens so far, and says for each token whether it may come next."""


class ReplyOptions(TypedDict, total=False):
    max_tokens: int | None
    sampling: Sampling | None
    stop: str | Sequence[str] | None
    logit_bias: Mapping[int, float] | None
    logprobs: int | None
    show_special: bool
    mask: Mask | None
    response_format: Mapping[str, Any] | None


@dataclasses.dataclass(frozen=True)
class Logprob:
    """A token's log-probability, and those of the likeliest tokens in its place."""

    token: int
    logprob: float
    alternatives: dict[int, float]


class _MaskCaller:
    """An exception cannot pass through C, so it is kept for the reply's reader."""

    def __init__(self, mask: Mask, vocab_size: int) -> None:
        self.mask = mask
        self.vocab_size = vocab_size
        self.error: BaseException | None = None

    def __call__(self, reply: Any, count: int, bits: Any, _: object) -> int:
        try:
            allowed = np.asarray(self.mask(reply[:count]))
            if allowed.dtype != np.bool_ or allowed.shape != (self.vocab_size,):
                raise TypeError(f"a mask must return an array of {self.vocab_size} bools")
            packed = np.packbits(allowed, bitorder="little")
            words = np.ctypeslib.as_array(bits, [(self.vocab_size + 31) // 32])
            words.view(np.uint8)[: len(packed)] = packed
        except BaseException as error:
            self.error = error
            return Status.CANCELLED
        return 0


def request_options(
    prompt: list[int], flags: int, given: ReplyOptions, recommended: _abi.qm_sampler_options
) -> _abi.qm_request_options:
    """All but the mask. The struct keeps what it points to alive."""
    stop = given.get("stop") or []
    stops = [stop] if isinstance(stop, str) else list(stop)
    if not all(isinstance(text, str) for text in stops):
        raise TypeError("stop must be a str, or a list of them")
    biases = [
        _abi.qm_token_value(checked_token(operator.index(token)), bias)
        for token, bias in (given.get("logit_bias") or {}).items()
    ]
    options = _abi.qm_request_options(
        prompt=(c_int32 * len(prompt))(*prompt),
        prompt_count=len(prompt),
        sampler=pointer(sampler_options(given.get("sampling") or Sampling(), recommended)),
        decode_flags=flags | (_abi.QM_DECODE_SHOW_SPECIAL if given.get("show_special") else 0),
        stops=(_abi.qm_string * len(stops))(*map(string_of, stops)),
        stop_count=len(stops),
        biases=(_abi.qm_token_value * len(biases))(*biases),
        bias_count=len(biases),
    )
    if (max_tokens := given.get("max_tokens")) is not None:
        options.max_tokens = unsigned("max_tokens", max_tokens) or _abi.QM_PROMPT_ONLY
    if (alternatives := given.get("logprobs")) is not None:
        options.logprobs = True
        options.alternatives = unsigned("logprobs", alternatives)
    return options


@dataclasses.dataclass(frozen=True)
class Request:
    """All that starting a reply takes."""

    generator: Handle
    options: _abi.qm_request_options
    mask: Mask | None
    vocab_size: int
    capacity: int


class Reply(Generator[str, None, None]):
    """Yields the text piece by piece, in `for` or `async for`. Work starts with the first piece.

    `finish_reason` is None until the end, and then "end", "stop", "max_tokens", "context_full" or
    "cancelled". `tokens` and `logprobs` grow with the text. The other attributes count tokens.
    """

    def __init__(self, prompt_tokens: int, prepare: Callable[[], Request]) -> None:
        self.finish_reason: str | None = None
        self.tokens: list[int] = []
        self.logprobs: list[Logprob] = []
        self.prompt_tokens = prompt_tokens
        self.reused_tokens = 0
        self.drafted_tokens = 0
        self.accepted_tokens = 0
        self._prepare: Callable[[], Request] | None = prepare
        self._handle: Handle | None = None
        self._caller: _MaskCaller | None = None
        self._cancelled = False
        self._reading = threading.Lock()

    def cancel(self) -> None:
        """Ends the reply, from any thread, also while the prompt is read."""
        self._cancelled = True
        if (handle := self._handle) is not None:
            _cancel(handle)

    def _start(self, request: Request) -> None:
        self._capacity = request.capacity
        self._has_logprobs = request.options.logprobs
        if request.mask is not None:
            self._caller = _MaskCaller(request.mask, request.vocab_size)
            request.options.mask = _abi.qm_mask_fn(self._caller)
        handle = Handle(_release, request)
        _start(request.generator, request.options, result_in(handle))
        self._handle = handle

    def _note(self, piece: _abi.qm_piece) -> None:
        self.finish_reason = _REASONS.get(piece.finish)
        self.reused_tokens = piece.prompt_reused
        self.drafted_tokens = piece.drafted
        self.accepted_tokens = piece.accepted
        if piece.token == _abi.QM_NO_TOKEN:
            return
        self.tokens.append(piece.token)
        if self._has_logprobs:
            others = {one.token: one.value for one in piece.alternatives[: piece.alternative_count]}
            self.logprobs.append(Logprob(piece.token, piece.logprob, others))

    def _read_piece(self) -> str | None:
        if self._prepare is not None:
            self._start(self._prepare())
            self._prepare = None
        if (handle := self._handle) is None:
            return None
        if self.finish_reason == "context_full":
            raise Error(f"the context of {self._capacity} tokens is full", Status.LIMIT)
        if self._cancelled:
            _cancel(handle)
        piece = _abi.qm_piece()
        _next(handle, piece)
        self._note(piece)
        if self.finish_reason not in (None, "context_full"):
            self._handle = None
        return text_of(piece.text)

    def _step(self) -> str | None:
        """Waits for one pass at most. Returns text, which may be empty, or None after the end."""
        with self._reading:
            try:
                return self._read_piece()
            except BaseException:
                self._prepare = self._handle = None
                if self._caller is not None and self._caller.error is not None:
                    raise self._caller.error from None
                raise

    def send(self, value: None, /) -> str:
        while (text := self._step()) is not None:
            if text:
                return text
        raise StopIteration

    def throw(self, error: Any, value: Any = None, traceback: Any = None, /) -> str:
        self.cancel()
        self.finish_reason = self.finish_reason or "cancelled"
        self._prepare = self._handle = None
        return super().throw(error, value, traceback)

    async def __aiter__(self) -> AsyncIterator[str]:
        try:
            while (text := await asyncio.to_thread(self._step)) is not None:
                if text:
                    yield text
        except asyncio.CancelledError:
            self.cancel()
            raise
