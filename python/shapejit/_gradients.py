"""What a call owes to autograd."""

from sys import modules

import shapejit
from shapejit import _native
from shapejit._errors import ArgumentError, Error, a_type
from shapejit._pytorch import is_tensor


def needs_gradient(op: str, out: object = None, **inputs: object) -> bool:
    """Whether the call must be recorded. Raises if it must and cannot be. The first input is the results' model."""
    if "torch" not in modules:
        return False
    modes = shapejit._modes
    values = (*inputs.values(), out)
    if modes.has_tangent(values):
        raise ArgumentError(f"{op} has no forward-mode derivative, but an argument is a dual tensor; pass its primal")
    if not (modes.is_grad_enabled() and any(isinstance(each, modes.Tensor) and each.requires_grad for each in values)):
        return False
    if modes.has_transformed(values):
        return False  # the call refuses that tensor by name, where an autograd.Function would fail obscurely
    if modes.is_jit_tracing():
        _native.refuse_jit_trace(op)  # the call itself could not tell, since an autograd.Function pauses the tracer
    if out is not None:
        raise ArgumentError(f"{op}: out= cannot carry gradients; leave it out, or use torch.no_grad()")
    if not is_tensor(values[0]):
        raise ArgumentError(
            f"{op}: {next(iter(inputs))} is {a_type(values[0])}, but must be a torch.Tensor to carry the "
            "gradient that another argument requires"
        )
    return True


def mark_written(out: object) -> None:
    """Lets autograd notice if it had saved the old contents."""
    if out is not None and is_tensor(out):
        shapejit._modes.increment_version(out)


def no_backward(op: str, *, across_ranks: bool = False) -> str:
    """What a backward pass that does not exist says."""
    where = " across ranks" if across_ranks else ""
    return f"{op} has no backward{where}; call it under torch.no_grad(), or detach its inputs"


def check_alone(op: str, ranks: int) -> None:
    """For a backward pass, which exists on one rank only."""
    if ranks > 1:
        raise Error(no_backward(op, across_ranks=True))
