"""Names for groups, since a custom op's arguments are tensors and plain values."""

from __future__ import annotations

import itertools
import threading
import weakref
from typing import TYPE_CHECKING

from shapejit._errors import ArgumentError
from shapejit._group import Group, native_group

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
    check_group(group)
    with _naming:
        if group not in _names:
            # The backward pass depends on the size, and PyTorch's caches on disk know a group only by its name.
            _names[group] = f"{next(_serial)}:{_size(group)}"
            _groups[_names[group]] = group
        return _names[group]


def check_group(group: object) -> None:
    import torch.distributed as dist

    if not isinstance(group, Group) and not (dist.is_available() and isinstance(group, dist.ProcessGroup)):
        raise ArgumentError(
            f"group is {group!r}, but must be None, a shapejit.Group, or a torch.distributed group that holds this rank"
        )


def named_group(name: str, tensor: Tensor) -> _native.Group:
    return native_group(_find(name), tensor)


def named_size(name: str) -> int:
    return _size(_find(name))


def _find(name: str) -> Group | ProcessGroup:
    group = _groups.get(name)
    if group is None:
        raise ArgumentError(
            f"no group is named {name!r}; a traced graph can use a group only in its own process, while the group lives"
        )
    return group


def _size(group: Group | ProcessGroup) -> int:
    return group.size if isinstance(group, Group) else group.size()
