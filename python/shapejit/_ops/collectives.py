from __future__ import annotations

from typing import TYPE_CHECKING

from shapejit._operator import Operator

if TYPE_CHECKING:
    from torch import Size, Tensor
    from torch.distributed import ProcessGroup

    from shapejit._group import Group


def gather_backward(grad_out: Tensor, x_shape: Size, group: Group | ProcessGroup | None) -> dict[str, Tensor]:
    if group is not None:
        return {"x": reduce_scatter(grad_out, group)}
    return {"x": grad_out.reshape(x_shape[1], x_shape[0], x_shape[2]).transpose(0, 1)}


def _sum_backward(grad_out: Tensor, x_shape: Size, group: Group | ProcessGroup | None) -> dict[str, Tensor]:
    return {"x": grad_out.expand(x_shape) if group is None else all_gather(grad_out, group)}


_ALL_GATHER = Operator("all_gather", backward=gather_backward)
_REDUCE_SCATTER = Operator("reduce_scatter", backward=_sum_backward)


def all_gather(x: Tensor, group: Group | ProcessGroup | None = None, *, out: Tensor | None = None) -> Tensor:
    """Return `concat(x[0], ..., x[R - 1])` as `[B, R * H]`, bit for bit.

    Without a group `x` is `[R, B, H]`. With one it is this rank's `[B, H]`.
    """
    result: Tensor = _ALL_GATHER.call((x,), group, out)
    return result


def reduce_scatter(x: Tensor, group: Group | ProcessGroup | None = None, *, out: Tensor | None = None) -> Tensor:
    """Return `x[0] + ... + x[R - 1]`, summed in f32 in that order.

    Without a group `x` is `[R, B, W]`. With one it is this rank's `[B, W]`, and rank `r` gets the `r`-th of `R` equal
    ranges of the sum's columns.
    """
    result: Tensor = _REDUCE_SCATTER.call((x,), group, out)
    return result
