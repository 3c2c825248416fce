from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import FakeTensor
from torch._subclasses.functional_tensor import FunctionalTensor
from torch.nn.modules import module as _modules

from shapejit._ops.collectives import all_gather
from shapejit._ops.gather_linear import gather_linear
from shapejit._torch.tensor_memory import may_convert
from shapejit.nn._layer import GroupLayer, positive

if TYPE_CHECKING:
    from torch.distributed import ProcessGroup

    from shapejit._group import Group

# The last two stand for plain tensors while PyTorch traces.
_PLAIN_TENSORS = (torch.nn.Parameter, Tensor, FakeTensor, FunctionalTensor)
_GATHERED_TYPES = (torch.float32, torch.bfloat16, torch.float16)

# Some adapter libraries replace this method for every Linear, and may have done so already.
_OWN_FORWARD = (
    torch.nn.Linear.forward
    if getattr(torch.nn.Linear.forward, "__globals__", None) is vars(torch.nn.modules.linear)
    else None
)


class GatherLinear(GroupLayer):
    """A linear layer over `shards` concatenated inputs, each `shard_features` wide.

    The parameters are those of `self.proj`, an ordinary `torch.nn.Linear`. Without a group the input is
    `[shards, B, shard_features]`. With one, of `shards` ranks, it is this rank's `[B, shard_features]`.

    If `proj` is hooked, replaced or otherwise more than a plain `Linear`, it is called on the concatenated shards.
    """

    __module__ = "shapejit.nn"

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
        self.shards = positive("GatherLinear", "shards", shards)
        self.shard_features = positive("GatherLinear", "shard_features", shard_features)
        self.group = group
        self.proj = torch.nn.Linear(
            self.shards * self.shard_features,
            positive("GatherLinear", "out_features", out_features),
            bias,
            device,
            dtype,
        )

    def forward(self, x: Tensor) -> Tensor:
        proj = self.proj
        if not _only_multiplies(proj):
            return self._unfused(x)
        weight, bias = proj.weight, proj.bias
        if not _is_plain(weight) or not (bias is None or _is_plain(bias)):
            return self._unfused(x)
        if isinstance(x, Tensor) and _autocasts(kind := weight.device.type):
            dtype = torch.get_autocast_dtype(kind)
            x, weight = _cast(x, dtype), _cast(weight, dtype)
            return gather_linear(x, weight, None if bias is None else _cast(bias, dtype), self.group)
        return gather_linear(x, weight, bias, self.group)

    def _unfused(self, x: Tensor) -> Tensor:
        if not self._can_join(x):
            # The operator refuses the same input. It says why, tells the other ranks, and does so in a graph too.
            return gather_linear(x, torch.empty(0, self.shards * self.shard_features), None, self.group)
        result: Tensor = self.proj(torch.cat(x.unbind(), 1) if self.group is None else all_gather(x, self.group))
        return result

    def _can_join(self, x: object) -> bool:
        if not isinstance(x, Tensor) or not may_convert(x):
            return False
        return x.ndim == 3 if self.group is None else x.ndim == 2 and x.dtype in _GATHERED_TYPES

    def extra_repr(self) -> str:
        return f"shards={self.shards}, shard_features={self.shard_features}"


def _only_multiplies(proj: torch.nn.Module) -> bool:
    """Whether calling it would run Linear's own `forward` and nothing else. Parametrising it changes its class."""
    return (
        type(proj) is torch.nn.Linear
        and torch.nn.Linear.forward is _OWN_FORWARD
        and "forward" not in proj.__dict__
        and not (
            proj._forward_hooks
            or proj._forward_pre_hooks
            or proj._backward_hooks
            or proj._backward_pre_hooks
            or _modules._global_forward_hooks
            or _modules._global_forward_pre_hooks
            or _modules._global_backward_hooks
            or _modules._global_backward_pre_hooks
        )
    )


def _is_plain(parameter: Tensor) -> bool:
    return type(parameter) in _PLAIN_TENSORS and parameter.layout == torch.strided


def _autocasts(device_type: str) -> bool:
    return device_type != "meta" and torch.is_autocast_enabled(device_type)


def _cast(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    return tensor.to(dtype) if tensor.dtype != dtype and may_convert(tensor) else tensor
