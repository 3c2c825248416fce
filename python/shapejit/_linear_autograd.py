"""gather_linear's gradients."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from shapejit import _native
from shapejit._gradients import check_alone


def linear_gradients(gradient: Tensor, x: Tensor, weight: Tensor, needed: Sequence[bool]) -> tuple[Tensor | None, ...]:
    """Those of `x`, `weight` and the bias, on one rank."""
    shards = x if x.ndim == 3 else x[None]
    count, _, width = shards.shape
    of_x, of_weight, of_bias = needed[:3]
    return (
        (gradient @ weight).unflatten(1, (count, width)).transpose(0, 1).reshape(x.shape) if of_x else None,
        gradient.T @ shards.transpose(0, 1).flatten(1) if of_weight else None,
        gradient.sum(0) if of_bias else None,
    )


class GatherLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, group: _native.Group | None) -> Tensor:
        out = _native.gather_linear(x, weight, bias, group, None)
        ctx.save_for_backward(x, weight)
        ctx.ranks = 1 if group is None else group.size
        return out

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        check_alone("gather_linear", ctx.ranks)
        x, weight = ctx.saved_tensors
        return *linear_gradients(gradients[0], x, weight, ctx.needs_input_grad), None
