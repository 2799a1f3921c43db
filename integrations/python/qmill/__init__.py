"""Quantized language models from Python, on NumPy alone.

`qmill.triton` runs Triton kernels, and `qmill.torch` PyTorch models. They need those packages.
"""

from qmill._device import Device, device_names
from qmill._gguf import GGUF
from qmill._library import Error, Status, version
from qmill._model import Model
from qmill._reply import Logprob, Reply
from qmill._sampling import Sampling
from qmill._stream import Event, Result, Stream
from qmill._tensor import Tensor, block_size, quantize
from qmill._text import Tokenizer
from qmill._weights import Weights

__version__ = version()

__all__ = [
    "GGUF",
    "Device",
    "Error",
    "Event",
    "Logprob",
    "Model",
    "Reply",
    "Result",
    "Sampling",
    "Status",
    "Stream",
    "Tensor",
    "Tokenizer",
    "Weights",
    "block_size",
    "device_names",
    "quantize",
]
