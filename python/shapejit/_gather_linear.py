from __future__ import annotations

from sys import modules
from typing import TYPE_CHECKING

import shapejit
from shapejit import _native
from shapejit._gradients import mark_written, needs_gradient
from shapejit._group import Group, native_group, refusing
from shapejit._pytorch import is_traced

if TYPE_CHECKING:
    from torch import Tensor
    from torch.distributed import ProcessGroup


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
    if "torch" not in modules or shapejit._modes.unobserved(x, weight, bias):
        if out is None:
            return _native.gather_linear(x, weight, bias, None if group is None else native_group(group, x), None)
        if "torch" not in modules or shapejit._modes.unobserved(out, out, None):
            _native.gather_linear(x, weight, bias, None if group is None else native_group(group, x), out)
            mark_written(out)
            return out
    elif is_traced(x):
        return shapejit._traced.gather_linear(x, weight, bias, group, out)

    native = None if group is None else native_group(group, x)
    with refusing(native):
        tracked = needs_gradient("gather_linear", out, x=x, weight=weight, bias=bias)
    result: Tensor
    if tracked:
        result = shapejit._linear_autograd.GatherLinear.apply(x, weight, bias, native)  # type: ignore[no-untyped-call]
    else:
        result = _native.gather_linear(x, weight, bias, native, out)
    mark_written(out)
    return result
