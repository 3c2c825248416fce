from __future__ import annotations

from typing import TYPE_CHECKING

from shapejit._operator import Operator
from shapejit._ops.collectives import all_gather, gather_backward

if TYPE_CHECKING:
    from torch import Tensor
    from torch.distributed import ProcessGroup

    from shapejit._group import Group


def _backward(
    grad_out: Tensor, x: Tensor, weight: Tensor, needed: list[str], group: Group | ProcessGroup | None
) -> dict[str, Tensor]:
    found = gather_backward(grad_out @ weight, x.shape, group) if "x" in needed else {}
    if "weight" in needed:
        found["weight"] = grad_out.T @ (x.transpose(0, 1).flatten(1) if group is None else all_gather(x, group))
    if "bias" in needed:
        found["bias"] = grad_out.sum(0)
    return found


_OPERATOR = Operator("gather_linear", backward=_backward)


def gather_linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    group: Group | ProcessGroup | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """Return `concat(x[0], ..., x[R - 1]) @ weight.T + bias`, summed in f32, on PyTorch's current stream.

    Without a group `x` is `[R, B, H]`. With one it is this rank's `[B, H]`, and `R` is the group's size. `weight` is
    `[K, R * H]`, `bias` is `[K]` and the result is `[B, K]`: all f32, all bf16 or all f16, with any strides.
    """
    result: Tensor = _OPERATOR.call((x, weight, bias), group, out)
    return result
