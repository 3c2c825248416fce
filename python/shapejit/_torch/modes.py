"""What PyTorch is doing with the running code. Every eager call asks, so the names are bound here, once."""

from torch import Tensor as Tensor
from torch._C import _are_functorch_transforms_active as is_transforming
from torch._C import _len_torch_dispatch_stack as dispatch_modes
from torch._C._functorch import is_functorch_wrapped_tensor
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling as is_dynamo_compiling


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


def is_traced(first: object) -> bool:
    """Whether a call with this first argument must go through the custom ops, for a tracer to see it."""
    return isinstance(first, Tensor) and tracing()
