"""Checks and conversions that the native call makes by itself, and that a custom op's schema needs first."""

from typing import Any

import torch
from torch import Tensor

from shapejit._errors import Refusal, a_type
from shapejit._numbers import as_real, as_whole
from shapejit._signature import Argument


def for_schema(op: str, argument: Argument, given: Any) -> Any:
    """The value for the op, or a Refusal."""
    name, kind = argument.name, argument.kind
    if given is None and argument.optional:
        return None
    if kind == "tensor":
        if isinstance(given, Tensor):
            return given
        if not argument.may_be_on_host:
            return Refusal(f"{op}: {name} is {a_type(given)}, but must be a torch.Tensor")
        return _host_table(op, argument, given)
    if kind == "integers":
        return _symbolic_integers(op, name, given)
    if kind == "word" and not isinstance(given, str):
        return Refusal(f"{op}: {name} is {given!r}, but must be a preset's name")
    if kind == "flag":
        return bool(given)
    if kind == "count" and isinstance(given, (int, torch.SymInt)) and not isinstance(given, bool):
        return given
    if kind == "count" or kind == "integer":
        return as_whole(op, name, given)
    return as_real(op, name, given) if kind == "real" else given


def check_out(op: str, output: Argument, out: Tensor, result: Tensor, first: Any) -> Refusal | None:
    """A copy would convert and broadcast where the operator refuses.

    An output that has a choice of types may have that of the `first` input.
    """
    is_chosen = out.dtype == first.dtype and any(out.dtype == getattr(torch, each) for each in output.dtypes)
    if out.shape != result.shape or not (out.dtype == result.dtype or is_chosen) or out.device != result.device:
        return Refusal(f"{op}: out is {_described(out)}, but must be {_described(result)}")
    return None


def _described(tensor: Tensor) -> str:
    return f"{[int(size) for size in tensor.shape]} of {tensor.dtype} on {tensor.device}"


def _symbolic_integers(op: str, name: str, given: Any) -> list[int] | Refusal:
    """Keeps symbolic numbers so, where operator.index would fix them."""
    listed = given.tolist() if isinstance(given, Tensor) else given
    if not isinstance(listed, (list, tuple)) or not all(isinstance(count, (int, torch.SymInt)) for count in listed):
        return Refusal(f"{op}: {name} is {given!r}, but must be a list of whole numbers")
    return list(listed)


def _host_table(op: str, argument: Argument, given: Any) -> Tensor | Refusal:
    if type(given).__name__ == "ndarray":
        return torch.as_tensor(given, device="cpu")
    if not isinstance(given, (list, tuple)):
        return Refusal(f"{op}: {argument.name} is {a_type(given)}, but must be a tensor or a list")
    row = [size[1] for size in argument.sizes[1:]]
    if len(row) > 0 and not all(isinstance(each, (list, tuple, Tensor)) and len(each) == row[0] for each in given):
        return Refusal(f"{op}: {argument.name} needs {argument.reason or f'{row[0]} numbers in each row'}")
    floating = "float" in argument.dtypes[0]
    if len(given) == 0:
        return torch.empty((0, *row), dtype=torch.float64 if floating else torch.int64, device="cpu")
    if isinstance(given[0], Tensor):
        return torch.stack(list(given))
    return torch.tensor(given, dtype=torch.float64 if floating else None, device="cpu")
