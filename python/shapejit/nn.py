"""PyTorch modules over the operators."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from shapejit._arguments import whole
from shapejit._errors import ArgumentError
from shapejit._gather_linear import gather_linear

if TYPE_CHECKING:
    from torch.distributed import ProcessGroup

    from shapejit._group import Group

__all__ = ["GatherLinear"]


class GatherLinear(torch.nn.Module):
    """A linear layer over `shards` concatenated inputs, each `shard_features` wide.

    The parameters are those of `self.proj`, an ordinary `torch.nn.Linear`. Without a group the input is
    `[shards, B, shard_features]`. With one, of `shards` ranks, it is this rank's `[B, shard_features]`, and there is no
    backward pass across ranks.
    """

    def __init__(
        self,
        shards: int,
        shard_features: int,
        out_features: int,
        bias: bool = True,
        *,
        group: Group | ProcessGroup | None = None,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        self.shards = _size("shards", shards)
        self.shard_features = _size("shard_features", shard_features)
        self.group = group
        self.proj = torch.nn.Linear(
            self.shards * self.shard_features, _size("out_features", out_features), bias, device, dtype
        )

    def forward(self, x: Tensor) -> Tensor:
        weight, bias = self.proj.weight, self.proj.bias
        if isinstance(x, Tensor) and torch.is_autocast_enabled(kind := weight.device.type):
            dtype = torch.get_autocast_dtype(kind)
            return gather_linear(x.to(dtype), weight.to(dtype), None if bias is None else bias.to(dtype), self.group)
        return gather_linear(x, weight, bias, self.group)

    def extra_repr(self) -> str:
        return f"shards={self.shards}, shard_features={self.shard_features}"


def _size(name: str, given: int) -> int:
    size = whole("GatherLinear", name, given)
    if size < 1:
        raise ArgumentError(f"GatherLinear: {name} is {size}, but must be at least 1")
    return size
