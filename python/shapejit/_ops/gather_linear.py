from __future__ import annotations

from typing import TYPE_CHECKING

from shapejit._operator import Operator

if TYPE_CHECKING:
    from torch import Tensor
    from torch.distributed import ProcessGroup

    from shapejit._group import Group


def _backward(grad_out: Tensor, x: Tensor, weight: Tensor, needed: list[str]) -> dict[str, Tensor | None]:
    shards = x if x.ndim == 3 else x[None]
    count, _, width = shards.shape
    of_shards = (grad_out @ weight).unflatten(1, (count, width)).transpose(0, 1) if "x" in needed else None
    return {
        "x": None if of_shards is None else of_shards.reshape(x.shape),
        "weight": grad_out.T @ shards.transpose(0, 1).flatten(1) if "weight" in needed else None,
        "bias": grad_out.sum(0) if "bias" in needed else None,
    }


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
