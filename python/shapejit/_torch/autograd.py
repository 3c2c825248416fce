"""An operator's backward pass, for eager calls and for the custom ops alike."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from shapejit._errors import Error
from shapejit._group import native_group
from shapejit._torch.gradients import mark_written
from shapejit._torch.group_names import find_group
from shapejit._torch.modes import tracing

if TYPE_CHECKING:
    from shapejit._operator import Operator, Values

Gradients = tuple[Tensor | None, ...]


def remember(op: Operator, ctx: Any, values: Values, results: Sequence[Tensor | None], group: Any, ranks: int) -> None:
    """Keeps only what the backward pass names. A custom op gives its `group` by name."""
    if op.stepwise:
        ctx.mark_non_differentiable(*results)
        return
    ctx.forms = [(each.shape, each.dtype) if isinstance(each, Tensor) else None for each in values]
    ctx.obstacle = _obstacle(op, values, ranks)
    if ctx.obstacle is not None:
        return
    shapes = {f"{name}_shape": form[0] for name, form in zip(op.names, ctx.forms, strict=False) if form}
    named = {"group": group} | shapes | dict(zip(op.names, values, strict=False))
    named.update((output.name, result) for output, result in zip(op.outputs, results, strict=False))
    wanted = {name: named[name] for name in op.backward_takes if name in named}
    ctx.saved_names = [name for name, value in wanted.items() if isinstance(value, Tensor)]
    ctx.save_for_backward(*[wanted.pop(name) for name in ctx.saved_names])
    ctx.plain_values = wanted


def gradients_of(op: Operator, ctx: Any, incoming: Sequence[Tensor], needs: Sequence[bool]) -> Gradients:
    """One for each of `needs`, which has an entry for each input and perhaps more."""
    if op.stepwise:
        return (None,) * len(needs)
    obstacle = ctx.obstacle
    if obstacle is None:
        try:
            return _computed(op, ctx, incoming, needs)
        except (RuntimeError, ValueError, IndexError) as error:
            # Inputs that do not fit fail in the forward pass. That error must not be hidden by one from tracing this.
            if not tracing():
                raise
            obstacle = f"the backward pass of {op.name} could not be traced: {error}"
    if not tracing():
        raise Error(obstacle)
    # torch.compile traces a backward pass whether or not anyone will ask for it, so this raises only when it runs.
    return tuple(
        torch.ops.shapejit._no_backward(incoming[0], *ctx.forms[index], obstacle) if needed else None
        for index, needed in enumerate(needs)
    )


def _obstacle(op: Operator, values: Values, ranks: int) -> str | None:
    updated = [op.names[index] for index in op.updated if values[index] is not None]
    if op.backward is not None and (ranks == 1 or "group" in op.backward_takes) and not updated:
        return None
    where = "" if op.backward is None else f" while it updates {updated[0]}" if updated else " across ranks"
    return f"{op.name} has no backward{where}; call it under torch.no_grad(), or detach its inputs"


def _computed(op: Operator, ctx: Any, incoming: Sequence[Tensor], needs: Sequence[bool]) -> Gradients:
    assert op.backward is not None
    known = ctx.plain_values | dict(zip(ctx.saved_names, ctx.saved_tensors, strict=True))
    known.update((f"grad_{output.name}", each) for output, each in zip(op.outputs, incoming, strict=False))
    known["needed"] = [name for name, needed in zip(op.names, needs, strict=False) if needed]
    if op.collective and isinstance(known.get("group"), str):
        known["group"] = find_group(known["group"])
    found = op.backward(*[known[name] for name in op.backward_takes])
    gradients = tuple(found.get(op.names[index]) if needed else None for index, needed in enumerate(needs))
    for name, gradient, form in zip(op.names, gradients, ctx.forms, strict=False):
        if gradient is not None and gradient.shape != form[0]:
            raise Error(f"the gradient of {name} is {list(gradient.shape)}, but {name} is {list(form[0])}")
    return gradients


class _Recorded(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, op: Operator, group: Any, *values: Any) -> Any:
        native = None if group is None else native_group(group, values[0])
        results = op.native.call(values, native, None)
        ctx.op = op
        ranks = 1 if native is None else native.size
        remember(op, ctx, values, results if len(op.outputs) > 1 else (results,), group, ranks)
        return results

    @staticmethod
    def backward(ctx: Any, *incoming: Tensor) -> Gradients:
        return None, None, *gradients_of(ctx.op, ctx, incoming, ctx.needs_input_grad[2:])


@functools.cache
def _function_of(name: str) -> Any:
    """Named as "GatherLinear", since profiles and errors of autograd show that."""
    return type(name.title().replace("_", "").replace(".", ""), (_Recorded,), {})


def record(op: Operator, values: Values, group: Any) -> Any:
    """An eager call that autograd hears of."""
    results = _function_of(op.name).apply(op, group, *values)
    if op.updated:
        mark_written(op, values, None)
    return results
