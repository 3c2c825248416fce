"""Context-parallel Hyena convolution."""

from __future__ import annotations

from torch import Tensor
from torch.distributed import ProcessGroup

from shapejit._group import Group
from shapejit._ops.hyena_conv import hyena_conv
from shapejit.compat._default_group import or_default


def solution(
    x1_seq: Tensor,
    x2_seq: Tensor,
    v_seq: Tensor,
    h: Tensor,
    conv_bias: Tensor,
    num_groups: int,
    group_dim: int,
    group: Group | ProcessGroup | None = None,
    with_zigzag_splitting: bool = True,
) -> Tensor:
    """`shapejit.hyena_conv`, where `group=None` is torch.distributed's default group."""
    ranks = or_default("hyena_conv", group)
    return hyena_conv(x1_seq, x2_seq, v_seq, h, conv_bias, num_groups, group_dim, ranks, with_zigzag_splitting)
