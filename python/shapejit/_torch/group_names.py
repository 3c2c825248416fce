"""Names for groups, since a custom op's arguments are tensors and plain values."""

from __future__ import annotations

import itertools
import threading
import weakref
from typing import TYPE_CHECKING, Any

import torch

from shapejit._errors import ArgumentError, Refusal
from shapejit._group import Group, groups_by_id, native_group
from shapejit._torch.distributed import check_process_group, unless_process_group

if TYPE_CHECKING:
    from torch import Tensor
    from torch.distributed import ProcessGroup

    from shapejit import _native

_names: weakref.WeakKeyDictionary[Group | ProcessGroup, str] = weakref.WeakKeyDictionary()
_groups: weakref.WeakValueDictionary[str, Group | ProcessGroup] = weakref.WeakValueDictionary()
_serial = itertools.count()
_naming = threading.Lock()


def group_name(group: Group | ProcessGroup) -> str:
    """What the `_across` ops take for `group`. The name holds in this process, for as long as the group lives."""
    if not isinstance(group, Group):
        check_process_group(group)
    with _naming:
        if group not in _names:
            # The backward pass depends on the size, and PyTorch's caches on disk know a group only by its name.
            _names[group] = f"{next(_serial)}:{_size(group)}"
            _groups[_names[group]] = group
        return _names[group]


def traced_name(group: Any) -> str | Refusal | None:
    """`group_name` for code that torch.compile traces. No group has no name."""
    if group is None:
        return None
    refusal = None if isinstance(group, Group) else unless_process_group(group)
    if refusal is not None:
        return refusal
    name: str = _name_at(id(group)) if isinstance(group, Group) else _name_of_process_group(group)
    return name


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _name_of_process_group(group: ProcessGroup) -> str:
    return group_name(group)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _name_at(address: int) -> str:
    """Dynamo runs this for real, but passes only constants, which a Group is not and its id() is.

    The caller holds the group meanwhile, and taking the id() makes Dynamo guard on the group's identity.
    """
    return group_name(groups_by_id[address])


def named_group(name: str, tensor: Tensor) -> _native.Group:
    return native_group(find_group(name), tensor)


def size_in_name(name: str | None) -> int | None:
    """None for no group. It holds even where the group is gone, as when a saved graph is loaded."""
    return None if name is None else int(name.rpartition(":")[2])


def find_group(name: str) -> Group | ProcessGroup:
    group = _groups.get(name)
    if group is None:
        raise ArgumentError(
            f"no group is named {name!r}; a traced graph can use a group only in its own process, while the group lives"
        )
    return group


def _size(group: Group | ProcessGroup) -> int:
    return group.size if isinstance(group, Group) else group.size()
