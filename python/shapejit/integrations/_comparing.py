"""What probes share: their setting, and the first difference between a model's answer and shapejit's."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor


@contextlib.contextmanager
def f32_on_the_cpu() -> Iterator[None]:
    """The defaults for probes. A stand-in that depends on the default dtype looks at it at each call."""
    before = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        with torch.device("cpu"):
            yield
    finally:
        torch.set_default_dtype(before)


def difference(name: str, theirs: Any, ours: Any) -> str | None:
    """Of tensors on any device, NumPy's arrays, plain values, and containers of these."""
    if type(theirs) is not type(ours):
        return f"the model's {name} is of type {type(theirs).__name__}, not {type(ours).__name__}"
    if isinstance(ours, SimpleNamespace):
        return difference(name, vars(theirs), vars(ours))
    if isinstance(ours, list | tuple):
        return difference(name, dict(enumerate(theirs)), dict(enumerate(ours)))
    if isinstance(ours, dict):
        if theirs.keys() != ours.keys():
            return f"the model's {name} has the entries {list(theirs)}, not {list(ours)}"
        return next(filter(None, (difference(f"{name}[{key!r}]", theirs[key], ours[key]) for key in ours)), None)
    if hasattr(ours, "shape"):
        return _difference_of_tensors(name, torch.as_tensor(theirs).cpu(), torch.as_tensor(ours).cpu())
    return None if theirs == ours else f"the model's {name} is {theirs!r}, not {ours!r}"


def _difference_of_tensors(name: str, theirs: Tensor, ours: Tensor) -> str | None:
    if (theirs.shape, theirs.dtype) != (ours.shape, ours.dtype):
        return f"the model's {name} are {theirs.dtype} {list(theirs.shape)}, not {ours.dtype} {list(ours.shape)}"
    if torch.equal(theirs, ours):
        return None
    at = (theirs != ours).nonzero()[0].tolist()
    return f"the model's {name}{at} is {theirs[tuple(at)].item()}, not {ours[tuple(at)].item()}"
