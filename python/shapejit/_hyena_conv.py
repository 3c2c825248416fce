from __future__ import annotations

from typing import TYPE_CHECKING

import shapejit
from shapejit import _native
from shapejit._arguments import whole
from shapejit._gradients import mark_written, needs_gradient
from shapejit._group import Group, native_group, refusing
from shapejit._pytorch import is_traced

if TYPE_CHECKING:
    from torch import Tensor
    from torch.distributed import ProcessGroup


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
    serves `group_dim` neighbouring channels; with `flip_taps` its last tap comes first. There is no backward.
    """
    op = "hyena_conv"
    if is_traced(x1):
        flags = with_zigzag_splitting, flip_taps, sharded_filter
        return shapejit._traced.hyena_conv((x1, x2, v, h, bias), num_groups, group_dim, flags, group, out)

    native = None if group is None else native_group(group, x1)
    with refusing(native):
        counts = whole(op, "num_groups", num_groups), whole(op, "group_dim", group_dim)
        flags = bool(with_zigzag_splitting), bool(flip_taps), bool(sharded_filter)
        tracked = needs_gradient(op, out, x1=x1, x2=x2, v=v, h=h, bias=bias)

    def call() -> Tensor:
        return _native.hyena_conv(x1, x2, v, h, bias, *counts, native, *flags, out)

    if tracked:
        from shapejit._no_backward import without_backward

        return without_backward(op, call, x1, x2, v, h, bias)
    result = call()
    mark_written(out)
    return result
