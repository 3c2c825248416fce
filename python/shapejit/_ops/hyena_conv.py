from __future__ import annotations

from typing import TYPE_CHECKING

from shapejit._operator import Operator

if TYPE_CHECKING:
    from torch import Tensor
    from torch.distributed import ProcessGroup

    from shapejit._group import Group

_BACKWARD = Operator("hyena_conv_backward")
_DIFFERENTIABLE = "x1", "x2", "v", "h", "bias"


def _backward(
    x1: Tensor,
    x2: Tensor,
    v: Tensor,
    h: Tensor,
    bias: Tensor | None,
    grad_out: Tensor,
    num_groups: int,
    group_dim: int,
    with_zigzag_splitting: bool,
    flip_taps: bool,
    sharded_filter: bool,
    needed: list[str],
    group: Group | ProcessGroup | None,
) -> dict[str, Tensor | None]:
    values = x1, x2, v, h, bias, grad_out, num_groups, group_dim, with_zigzag_splitting, flip_taps, sharded_filter
    gradients = _BACKWARD.call((*values, *[name in needed for name in _DIFFERENTIABLE]), group)
    return dict(zip(_DIFFERENTIABLE, gradients, strict=True))


_OPERATOR = Operator("hyena_conv", backward=_backward)


def hyena_conv(
    x1: Tensor,
    x2: Tensor,
    v: Tensor,
    h: Tensor,
    bias: Tensor | None,
    num_groups: int,
    group_dim: int,
    group: Group | ProcessGroup | None = None,
    with_zigzag_splitting: bool = True,
    *,
    flip_taps: bool = False,
    sharded_filter: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """Return `x1 * (causal_conv(u, h) + bias * u)` as `[B, l, D]`, where `u = x2 * v`, on PyTorch's current stream.

    `x1`, `x2` and `v` are this rank's `[B, D, l]` of a sequence that is split across `group`, plainly or in zigzag. `h`
    is `[num_groups, K]` and `bias` is `[D]`, or with `sharded_filter` this rank's equal share of them. Each filter
    serves `group_dim` neighbouring channels; with `flip_taps` its last tap comes first.

    Across ranks, a whole `h` or `bias` gets this rank's share of its gradient, and a sharded one all of it.
    """
    values = x1, x2, v, h, bias, num_groups, group_dim, with_zigzag_splitting, flip_taps, sharded_filter
    result: Tensor = _OPERATOR.call(values, group, out)
    return result
