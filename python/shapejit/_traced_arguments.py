"""Checks and conversions that the native functions make by themselves, and that a custom op's schema needs first."""

from typing import Any

import torch
from torch import Tensor

from shapejit._arguments import wrong_counts
from shapejit._errors import ArgumentError, a_type


def check_tensors(op: str, required: dict[str, object], optional: dict[str, object]) -> None:
    for name, value in (*required.items(), *optional.items()):
        if not isinstance(value, Tensor) and (value is not None or name in required):
            raise ArgumentError(f"{op}: {name} is {a_type(value)}, but must be a torch.Tensor")


def check_out(op: str, out: Tensor, result: Tensor) -> None:
    """A copy would convert and broadcast where the operator refuses."""
    if out.shape != result.shape or out.dtype != result.dtype or out.device != result.device:
        raise ArgumentError(f"{op}: out is {_described(out)}, but must be {_described(result)}")


def _described(tensor: Tensor) -> str:
    return f"{[int(size) for size in tensor.shape]} of {tensor.dtype} on {tensor.device}"


def symbolic_counts(op: str, given: Any) -> list[int] | None:
    """Keeps symbolic numbers so, where operator.index would fix them."""
    if given is None:
        return None
    listed = given.tolist() if isinstance(given, Tensor) else given
    if not isinstance(listed, (list, tuple)) or not all(isinstance(count, (int, torch.SymInt)) for count in listed):
        raise wrong_counts(op, given)
    return list(listed)


def grids_tensor(name: str, given: Any) -> Tensor | None:
    if not isinstance(given, (list, tuple)):
        return _array(name, given)
    if len(given) == 0:
        return torch.empty((0, 3), dtype=torch.int64, device="cpu")
    if not all(isinstance(row, (list, tuple, Tensor)) and len(row) == 3 for row in given):
        raise ArgumentError(f"rope_index: {name} needs [t, h, w] for each grid")
    return torch.stack(list(given)) if isinstance(given[0], Tensor) else torch.tensor(given, device="cpu")


def seconds_tensor(given: Any) -> Tensor | None:
    if not isinstance(given, (list, tuple)):
        return _array("second_per_grid_ts", given)
    if len(given) > 0 and isinstance(given[0], Tensor):
        return torch.stack(list(given))
    return torch.tensor(given, dtype=torch.float64, device="cpu")


def _array(name: str, given: Any) -> Tensor | None:
    if given is None or isinstance(given, Tensor):
        return given
    if type(given).__name__ != "ndarray":
        raise ArgumentError(f"rope_index: {name} is {a_type(given)}, but must be a tensor or a list")
    return torch.as_tensor(given, device="cpu")
