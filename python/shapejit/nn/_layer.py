"""What the modules share."""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING, Any, TypeVar

import torch

from shapejit._errors import ArgumentError
from shapejit._numbers import whole

if TYPE_CHECKING:
    from torch.distributed import ProcessGroup

    from shapejit._group import Group

_Self = TypeVar("_Self", bound="GroupLayer")


class GroupLayer(torch.nn.Module):
    """A module that may run across the ranks of `group`."""

    group: Group | ProcessGroup | None

    def __deepcopy__(self: _Self, memo: dict[int, Any]) -> _Self:
        """The copy shares the group, also one of torch.distributed's, which cannot be copied."""
        memo[id(self.group)] = self.group
        copied = memo[id(self)] = type(self).__new__(type(self))
        copied.__setstate__(copy.deepcopy(self.__getstate__(), memo))  # type: ignore[no-untyped-call]
        return copied


def positive(layer: str, name: str, given: int) -> int:
    size = whole(layer, name, given)
    if size < 1:
        raise ArgumentError(f"{layer}: {name} is {size}, but must be at least 1")
    return size
