"""A kernel has no backward pass, so asking for a gradient through one raises, where it would silently be lost."""

from typing import Any, NoReturn

import torch

from shapejit._errors import ArgumentError, Error
from shapejit._torch.modes import has_tangent


class _NoBackward(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, result: torch.Tensor, kernel: str, *inputs: torch.Tensor) -> torch.Tensor:
        ctx.kernel = kernel
        ctx.mark_dirty(result)
        return result

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> NoReturn:
        raise Error(
            f"{ctx.kernel} has no backward pass, but a gradient was asked for through a tensor that it may have "
            "written; declare one with shapejit.operator or a torch.autograd.Function, detach its inputs, or make the "
            "pointers that it only reads const"
        )


def refuse_tangents(kernel: str, arrays: list[torch.Tensor]) -> None:
    if has_tangent(tuple(arrays)):
        raise ArgumentError(f"{kernel} has no forward-mode derivative, but got a dual tensor; pass its primal")


def forbid(kernel: str, arrays: list[torch.Tensor], written: list[torch.Tensor], made: list[torch.Tensor]) -> None:
    """Puts a launch into the graph, between the `arrays` that require gradients and what it has written or made."""
    if not torch.is_grad_enabled():
        return
    inputs = [each for each in arrays if each.requires_grad]
    for tensor in (*written, *made):
        whole = tensor if tensor._base is None else tensor._base
        is_parameter = any(each.requires_grad and each.is_leaf for each in (tensor, whole))
        if (whole.is_floating_point() or whole.is_complex()) and not is_parameter and not whole.is_inference():
            _NoBackward.apply(whole, kernel, *inputs)  # type: ignore[no-untyped-call]
