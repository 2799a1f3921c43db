"""How tokens are picked: the sampler's options in qmill/text.h."""

import dataclasses
import logging
import secrets
from ctypes import POINTER, c_char_p, c_void_p

from qmill import _abi
from qmill._gguf import GGUF
from qmill._library import declare_checked, decode, unsigned

_defaults = declare_checked(
    "qm_sampler_defaults", c_void_p, POINTER(_abi.qm_sampler_options), POINTER(c_char_p)
)


class _UsualFloat(float):
    """A value that the caller did not choose, so that a file's recommendation replaces it."""


class _UsualInt(int):
    """The same for a count."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Sampling:
    """How a token is picked. A temperature or a top_p of 0 takes the likeliest.

    What is left out is as the model's file recommends, or else llama.cpp's default.
    """

    temperature: float = _UsualFloat(0.8)
    top_k: int = _UsualInt(40)
    top_p: float = _UsualFloat(0.95)
    min_p: float = _UsualFloat(0.05)
    repeat_penalty: float = _UsualFloat(1.0)
    repeat_last_n: int = _UsualInt(64)
    seed: int | None = None
    presence_penalty: float = 0.0
    frequency_penalty: float = 0.0


def recommended_by(file: GGUF) -> _abi.qm_sampler_options:
    options, unused_key = _abi.qm_sampler_options(), c_char_p()
    _defaults(file._handle, options, unused_key)
    if unused_key.value is not None:
        warning = "qmill cannot follow what the file recommends in %s"
        logging.getLogger("qmill").warning(warning, decode(unused_key.value))
    return options


def sampler_options(
    sampling: Sampling, recommended: _abi.qm_sampler_options
) -> _abi.qm_sampler_options:
    unsigned("repeat_last_n", sampling.repeat_last_n)
    unsigned("top_k", sampling.top_k)
    fields = {
        name: getattr(recommended, name) if isinstance(value, _UsualFloat | _UsualInt) else value
        for name, value in dataclasses.asdict(sampling).items()
    }
    seed = secrets.randbits(64) if sampling.seed is None else sampling.seed
    fields["seed"] = unsigned("seed", seed, 64)
    if sampling.top_p == 0:  # to the library, that would turn the step off
        fields["top_k"] = 1
    return _abi.qm_sampler_options(**fields)
