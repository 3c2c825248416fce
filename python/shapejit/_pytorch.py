"""Questions about PyTorch that do not import it. Until the program has, nothing can be one of its tensors."""

from __future__ import annotations

from sys import modules
from typing import TYPE_CHECKING, TypeGuard

import shapejit

if TYPE_CHECKING:
    from torch import Tensor


def is_tensor(value: object) -> TypeGuard[Tensor]:
    return "torch" in modules and isinstance(value, shapejit._modes.Tensor)


def is_traced(first: object) -> bool:
    """Whether a call with this first argument must go through the custom ops, for a tracer to see it."""
    return is_tensor(first) and shapejit._modes.tracing()
