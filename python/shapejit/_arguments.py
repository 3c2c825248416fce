"""Python values as the native functions and the custom ops take them. torch.compile traces all of this.

An array that these cannot convert they pass on, and the native call takes it or says what is wrong with it.
"""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

import shapejit
from shapejit._errors import ArgumentError
from shapejit._pytorch import is_tensor

if TYPE_CHECKING:
    from collections.abc import Iterable


def whole(op: str, name: str, given: int) -> int:
    # torch.compile cannot catch what operator.index raises for the commonest mistakes.
    if given is not None and not isinstance(given, (float, str)):
        try:
            if abs(number := operator.index(given)) < 2**63:
                return number
        except TypeError:
            pass
    raise ArgumentError(f"{op}: {name} is {given!r}, but must be a whole number of 64 bits")


def real(op: str, name: str, given: float) -> float:
    try:
        return float(given)
    except (TypeError, ValueError, OverflowError):
        pass  # torch.compile cannot trace `raise ... from`
    raise ArgumentError(f"{op}: {name} is {given!r}, but must be a number")


def object_counts(op: str, given: Iterable[int] | None) -> list[int] | None:
    if given is None:
        return None
    try:
        counts = [operator.index(count) for count in given]
        if all(abs(count) < 2**63 for count in counts):
            return counts
    except TypeError:
        pass
    raise wrong_counts(op, given)


def wrong_counts(op: str, given: object) -> ArgumentError:
    return ArgumentError(f"{op}: num_obj_per_gpu is {given!r}, but must be a list of each rank's number of objects")


def logits(value: Any) -> Any:
    if not _is_real_tensor(value):
        return value
    import torch

    taken = value.dtype in (torch.float32, torch.bfloat16, torch.float16)
    return value if taken or not shapejit._tensor_memory.may_convert(value) else value.float()


def comparable(value: Any) -> Any:
    if not _is_real_tensor(value):
        return value
    import torch

    if value.dtype in (torch.bool, torch.uint8):
        return value
    # A tiny float64 would round to zero, and PyTorch cannot compare its narrowest types.
    return value > 0 if value.dtype == torch.float64 and shapejit._tensor_memory.may_convert(value) else logits(value)


def frames(value: Any) -> Any:
    if not _is_real_tensor(value):
        return value
    import torch

    taken = value.dtype in (torch.int64, torch.int32) or value.is_floating_point()
    return value if taken or not shapejit._tensor_memory.may_convert(value) else value.long()


def _is_real_tensor(value: object) -> bool:
    return is_tensor(value) and not value.is_complex()
