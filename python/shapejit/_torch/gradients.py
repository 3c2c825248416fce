"""What a call owes to autograd."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from torch import Tensor, is_grad_enabled
from torch.autograd.graph import increment_version
from torch.jit import is_tracing as is_jit_tracing  # type: ignore[attr-defined]

from shapejit import _native
from shapejit._errors import ArgumentError, Refusal, a_type
from shapejit._torch.modes import has_tangent, has_transformed

if TYPE_CHECKING:
    from shapejit._operator import Operator, Values


def must_record(op: Operator, values: Values, out: Any) -> bool:
    """Whether autograd must hear of the call. Raises if it must and cannot."""
    recorded = is_recorded(op, values, out)
    if isinstance(recorded, Refusal):
        raise ArgumentError(recorded.message)
    return recorded


def is_recorded(op: Operator, values: Values, out: Any) -> bool | Refusal:
    if op.stepwise:
        return False
    watched = (*[values[index] for index in op.differentiable], out)
    if has_tangent(watched):
        return Refusal(f"{op.name} has no forward-mode derivative, but an argument is a dual tensor; pass its primal")
    if not (is_grad_enabled() and any(isinstance(each, Tensor) and each.requires_grad for each in watched)):
        return False
    if has_transformed(watched):
        return False  # the call refuses that tensor by name, where an autograd.Function would fail obscurely
    if is_jit_tracing():
        _native.refuse_jit_trace(
            op.name
        )  # the call itself could not tell, since an autograd.Function pauses the tracer
    for index in op.updated if op.is_users else ():
        if values[index] is not None:
            return Refusal(
                f"{op.name}: it updates {op.names[index]}, which cannot carry the gradient that an argument requires; "
                "call it under torch.no_grad(), or detach its inputs"
            )
    if out is not None:
        return Refusal(f"{op.name}: out= cannot carry gradients; leave it out, or use torch.no_grad()")
    if not isinstance(values[0], Tensor):
        return Refusal(
            f"{op.name}: {op.names[0]} is {a_type(values[0])}, but must be a torch.Tensor to carry the "
            "gradient that another argument requires"
        )
    return True


def mark_written(op: Operator, values: Values, out: Any) -> None:
    """Lets autograd notice if it had saved the old contents."""
    if isinstance(out, Tensor):
        increment_version(out)
    for index in op.updated:
        if isinstance(values[index], Tensor):
            increment_version(values[index])
