"""Groups of ranks, from torch.distributed, from another collective or from threads."""

from __future__ import annotations

import sys
import weakref
from typing import TYPE_CHECKING, NoReturn

from shapejit import _native
from shapejit._errors import ArgumentError
from shapejit._torch.distributed import check_process_group, gather_all, join

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

    import torch
    from torch.distributed import ProcessGroup

    DeviceLike = torch.device | str | int | None


class Group:
    """Ranks that map each other's memory if they all can, and otherwise talk through NCCL.

    All ranks make the same calls in the same order, each on one stream at a time. A group that has failed stays
    failed: make a new one. Keep a group for as long as CUDA graphs that captured its calls.
    """

    __module__ = "shapejit"

    def __init__(
        self,
        process_group: ProcessGroup | None = None,
        *,
        device: DeviceLike = None,
        heap_bytes: int | None = None,
        timeout: float | None = None,
        transport: str | None = None,
        shared_bytes: int = 0,
    ) -> None:
        """Collective over `process_group`, by default torch.distributed's default group.

        `device` is by default the current one. Calls larger than `heap_bytes` pass through it in pieces. `timeout` is
        in seconds, by default SHAPEJIT_TIMEOUT. `transport` is "auto", "ipc" or "nccl", by default SHAPEJIT_TRANSPORT.
        `shared_bytes` are each rank's, for your own kernels.

        Calls that pass `process_group` itself use a group made for it. If that has failed, this one takes its place.
        """
        index = _index_of(device)
        self._adopt(join(process_group, index, _options(index, heap_bytes, timeout, transport, shared_bytes)))
        key = sys.modules["torch.distributed"].group.WORLD if process_group is None else process_group
        made_before = _of_process_group.get(key)
        # A rank that was not waiting may not have heard of the failure.
        if made_before and any(gather_all(made_before[-1]._native.failed, process_group, index)):
            made_before.append(self)

    def _adopt(self, native: _native.Group) -> None:
        self._native = native
        groups_by_id[id(self)] = self

    @classmethod
    def from_all_gather(
        cls,
        rank: int,
        size: int,
        all_gather: Callable[[bytes], Iterable[bytes]],
        *,
        device: DeviceLike = None,
        heap_bytes: int | None = None,
        timeout: float | None = None,
        transport: str | None = None,
        shared_bytes: int = 0,
    ) -> Group:
        """Collective. `all_gather` returns every rank's bytes in rank order, as mpi4py's `comm.allgather` does."""
        if not all(isinstance(number, int) and abs(number) < 2**31 for number in (rank, size)):
            raise ArgumentError(f"Group.from_all_gather: rank is {rank!r} and size is {size!r}, but both must be ints")
        options = _options(_index_of(device), heap_bytes, timeout, transport, shared_bytes)
        return cls._around(_native.Group.join(rank, size, lambda mine: b"".join(all_gather(mine)), options))

    @classmethod
    def from_nccl(
        cls,
        communicator: int,
        *,
        heap_bytes: int | None = None,
        timeout: float | None = None,
        transport: str | None = None,
        shared_bytes: int = 0,
    ) -> Group:
        """Collective over the address of an ncclComm_t, which is used only while the group is made."""
        if not isinstance(communicator, int) or not 0 <= communicator < 2**64:
            raise ArgumentError(f"Group.from_nccl: communicator is {communicator!r}, but must be an address")
        return cls._around(
            _native.Group.from_nccl(communicator, _options(None, heap_bytes, timeout, transport, shared_bytes))
        )

    @classmethod
    def threads(
        cls,
        size: int,
        *,
        device: DeviceLike = None,
        heap_bytes: int | None = None,
        timeout: float | None = None,
        transport: str | None = None,
        shared_bytes: int = 0,
    ) -> list[Group]:
        """All ranks of a group on one device. Give each a thread and a stream of its own."""
        if not isinstance(size, int) or abs(size) >= 2**31:
            raise ArgumentError(f"Group.threads: size is {size!r}, but must be a number of ranks")
        options = _options(_index_of(device), heap_bytes, timeout, transport, shared_bytes)
        return [cls._around(native) for native in _native.Group.threads(size, options)]

    @classmethod
    def _around(cls, native: _native.Group) -> Group:
        group = cls.__new__(cls)
        group._adopt(native)
        return group

    @property
    def rank(self) -> int:
        return self._native.rank

    @property
    def size(self) -> int:
        return self._native.size

    @property
    def transport(self) -> str:
        """Either "ipc" or "nccl", the same on every rank."""
        return self._native.transport

    @property
    def transport_reason(self) -> str:
        return self._native.transport_reason

    @property
    def max_blocks(self) -> int:
        """The largest grid of a kernel of your own that takes this group."""
        return self._native.max_blocks

    def barrier(self) -> None:
        """Make the current stream wait until every rank's has come this far."""
        self._native.barrier()

    def __copy__(self) -> Group:
        return self

    def __deepcopy__(self, memo: dict[int, object]) -> Group:
        """A rank's place in a group cannot be doubled, so a copy of a model shares it."""
        return self

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "a shapejit.Group cannot be pickled, since it belongs to this process; save a model's state_dict(), or set "
            "its group to None while it is pickled"
        )

    def __repr__(self) -> str:
        return f"shapejit.Group(rank {self.rank} of {self.size})"


groups_by_id: weakref.WeakValueDictionary[int, Group] = weakref.WeakValueDictionary()

# The last of each list serves. Those that have failed stay, since CUDA graphs may hold their calls.
_of_process_group: weakref.WeakKeyDictionary[object, list[Group]] = weakref.WeakKeyDictionary()


def native_group(group: Group | ProcessGroup, tensor: torch.Tensor) -> _native.Group:
    """The group itself, or the one that stands for a torch.distributed group, made at first on `tensor`'s device."""
    if isinstance(group, Group):
        return group._native
    check_process_group(group)
    if group not in _of_process_group:
        on_gpu = getattr(tensor, "is_cuda", False) and not _native.emulates()
        _of_process_group[group] = [Group(group, device=tensor.device if on_gpu else None)]
    return _of_process_group[group][-1]._native


def _index_of(device: DeviceLike) -> int | None:
    if device is None or (type(device) is int and 0 <= device < 2**31 and not _native.emulates()):
        return device  # so that a program without PyTorch can name its GPU
    import torch

    try:
        parsed = torch.device("cuda", device) if isinstance(device, int) else torch.device(device)
    except (RuntimeError, TypeError) as error:
        raise ArgumentError(f"Group: device is {device!r}, which is no device") from error
    if parsed.type != ("cpu" if _native.emulates() else "cuda"):
        raise ArgumentError(f"Group: device is {parsed}, but must be a CUDA device, or the CPU in the emulator")
    return parsed.index if parsed.type == "cuda" else None


def _options(
    device: int | None, heap_bytes: int | None, timeout: float | None, transport: str | None, shared_bytes: int
) -> _native.GroupOptions:
    if not isinstance(transport, str | None):
        raise ArgumentError(f"Group: transport is {transport!r}; use auto, ipc or nccl")
    try:
        return _native.GroupOptions(device, heap_bytes, timeout, transport, shared_bytes)
    except TypeError:
        raise ArgumentError(
            f"Group: heap_bytes is {heap_bytes!r}, shared_bytes is {shared_bytes!r} and timeout is {timeout!r}, but "
            "they must be whole numbers of bytes and a number of seconds"
        ) from None
