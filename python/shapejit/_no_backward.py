"""For operators without a backward: their results join the graph, so that asking for a gradient raises."""

from collections.abc import Callable
from typing import Any, NoReturn

import torch
from torch import Tensor

from shapejit._errors import Error
from shapejit._gradients import no_backward


class _NoBackward(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, op: str, call: Callable[[], Tensor], *_inputs: Tensor | None) -> Tensor:
        ctx.op = op
        return call()

    @staticmethod
    def backward(ctx: Any, *_gradients: Tensor) -> NoReturn:
        raise Error(no_backward(ctx.op))


def without_backward(op: str, call: Callable[[], Tensor], *inputs: Tensor | None) -> Tensor:
    result: Tensor = _NoBackward.apply(op, call, *inputs)  # type: ignore[no-untyped-call]
    return result
