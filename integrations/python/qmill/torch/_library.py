"""The ops in PyTorch's namespace `qmill`."""

from collections.abc import Callable
from typing import Any

import torch

_library = torch.library.Library("qmill", "DEF")


def define(schema: str, run: Callable[..., Any], describe: Callable[..., Any], *tags: Any) -> Any:
    """`describe` gives empty results of the right shapes, for tracing."""
    name = _library.define(schema, tags=list(tags))
    _library.impl(name, run, "CPU")
    torch.library.register_fake(f"qmill::{name}", describe, lib=_library)
    return getattr(torch.ops.qmill, name).default
