"""What PyTorch is doing with the running code. Every eager call asks, so the names are bound here, once."""

from typing import Any

from torch import Tensor, is_grad_enabled
from torch._C import _are_functorch_transforms_active as is_transforming
from torch._C import _len_torch_dispatch_stack as dispatch_modes
from torch._C._functorch import is_functorch_wrapped_tensor
from torch.autograd import forward_ad
from torch.autograd.graph import increment_version
from torch.compiler import is_dynamo_compiling
from torch.jit import is_tracing as is_jit_tracing  # type: ignore[attr-defined]

__all__ = [
    "Tensor",
    "has_tangent",
    "has_transformed",
    "increment_version",
    "is_grad_enabled",
    "is_jit_tracing",
    "tracing",
    "unobserved",
]


def tracing() -> bool:
    """Under torch.compile, or a dispatch mode such as those of fake tensors and torch.export.

    torch.compiler.is_compiling() would not do: it is also true while another thread compiles.
    """
    return is_dynamo_compiling() or dispatch_modes() > 0


def has_tangent(values: tuple[object, ...]) -> bool:
    return forward_ad._current_level >= 0 and any(
        isinstance(value, Tensor) and forward_ad.unpack_dual(value).tangent is not None for value in values
    )


def has_transformed(values: tuple[object, ...]) -> bool:
    """Whether eager code has a wrapper of torch.vmap or torch.func among these."""
    return (
        is_transforming()
        and not tracing()
        and any(isinstance(value, Tensor) and is_functorch_wrapped_tensor(value) for value in values)
    )


def unobserved(a: Any, b: Any, c: Any) -> bool:
    """True only if neither a tracer nor autograd needs to hear of a call on two tensors and an optional third.

    It repeats the other tests without calling them, since gather_linear's whole call takes a few microseconds.
    """
    if is_dynamo_compiling() or dispatch_modes() or forward_ad._current_level >= 0:
        return False
    try:
        return not ((a.requires_grad or b.requires_grad or (c is not None and c.requires_grad)) and is_grad_enabled())
    except AttributeError:
        return False
