"""Making a group from one of torch.distributed's."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING, TypeVar

from shapejit import _native
from shapejit._errors import ArgumentError, Error, Refusal
from shapejit._torch import is_imported

if TYPE_CHECKING:
    from torch.distributed import ProcessGroup

_Value = TypeVar("_Value")


def check_process_group(group: object) -> None:
    refusal = unless_process_group(group)
    if refusal is not None:
        raise ArgumentError(refusal.message)


def unless_process_group(group: object) -> Refusal | None:
    if is_imported("torch.distributed"):
        import torch.distributed as dist

        if isinstance(group, dist.ProcessGroup):
            return None
    return Refusal(
        f"group is {group!r}, but must be None, a shapejit.Group, or a torch.distributed group that holds this rank"
    )


def join(process_group: ProcessGroup | None, device: int | None, options: _native.GroupOptions) -> _native.Group:
    import torch
    import torch.distributed as dist

    if not dist.is_initialized():
        raise ArgumentError("Group: torch.distributed is not initialised; call init_process_group first")
    if process_group is not None:
        check_process_group(process_group)
    if _on_gpu() and torch.cuda.is_current_stream_capturing():
        raise Error("Group: a group cannot be made during graph capture; make it, or use it once, beforehand")
    rank, size = dist.get_rank(process_group), dist.get_world_size(process_group)
    return _native.Group.join(rank, size, lambda mine: b"".join(gather_all(mine, process_group, device)), options)


def _on_gpu() -> bool:
    import torch

    return not _native.emulates() and torch.cuda.is_available()


def gather_all(mine: _Value, process_group: ProcessGroup | None, device: int | None) -> list[_Value]:
    import torch
    import torch.distributed as dist

    gathered = [mine] * dist.get_world_size(process_group)
    try:
        # NCCL's collectives run on the current device.
        with torch.cuda.device(device) if _on_gpu() and device is not None else contextlib.nullcontext():
            dist.all_gather_object(gathered, mine, group=process_group)
    except RuntimeError as error:
        raise Error(f"Group: torch.distributed's all-gather failed: {error}") from error
    return gathered
