"""The custom ops' backward passes.

torch.compile traces a backward pass as soon as an input requires a gradient, whether or not anyone will ask for it. So
one that does not exist becomes an op that raises when it runs.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from shapejit._gradients import no_backward
from shapejit._group_names import named_size
from shapejit._linear_autograd import linear_gradients
from shapejit._masks_autograd import unless_suppressed

Inputs = tuple[Any, ...]
Gradients = tuple[Tensor | None, ...]


class Rule(NamedTuple):
    remember: Callable[..., None]
    backward: Callable[..., Gradients]


def _remember(ctx: Any, inputs: Inputs) -> None:
    ctx.across_ranks = isinstance(inputs[-1], str) and named_size(inputs[-1]) > 1
    ctx.forms = [(each.shape, each.dtype) if isinstance(each, Tensor) else None for each in inputs]


def _raising(ctx: Any, gradient: Tensor, message: str) -> Gradients:
    return tuple(
        torch.ops.shapejit._no_backward(gradient, *form, message) if needed else None
        for form, needed in zip(ctx.forms, ctx.needs_input_grad, strict=True)
    )


def _padded(ctx: Any, *leading: Tensor | None) -> Gradients:
    return tuple(
        leading[index] if needed and index < len(leading) else None for index, needed in enumerate(ctx.needs_input_grad)
    )


def _remember_linear(ctx: Any, inputs: Inputs, output: Tensor) -> None:
    _remember(ctx, inputs)
    x, weight, bias = inputs[:3]
    ctx.fits = (
        not ctx.across_ranks
        and x.ndim == (2 if isinstance(inputs[-1], str) else 3)
        and weight.shape[1:] == (x.shape[:-2].numel() * x.shape[-1],)
        and weight.dtype == x.dtype
        and (bias is None or bias.shape == weight.shape[:1])
    )
    if ctx.fits:
        ctx.save_for_backward(x, weight)


def _linear_backward(ctx: Any, gradient: Tensor) -> Gradients:
    # On one rank, what does not fit fails in the forward pass. That error must not be hidden by one from tracing this.
    if not ctx.fits:
        return _raising(ctx, gradient, no_backward("gather_linear", across_ranks=True))
    x, weight = ctx.saved_tensors
    return _padded(ctx, *linear_gradients(gradient, x, weight, ctx.needs_input_grad))


def _remember_masks(ctx: Any, inputs: Inputs, output: tuple[Tensor, ...]) -> None:
    _remember(ctx, inputs)
    masks, scores = inputs[:2]
    ctx.fits = (
        not ctx.across_ranks and masks.shape == output[0].shape and (scores is None or scores.shape == output[1].shape)
    )
    ctx.save_for_backward(*output[2:3])


def _gather_backward(ctx: Any, of_masks: Tensor, of_scores: Tensor) -> Gradients:
    if not ctx.fits:
        return _raising(ctx, of_masks, no_backward("gather_masks", across_ranks=True))
    return _padded(ctx, of_masks, of_scores)


def _suppress_backward(ctx: Any, of_masks: Tensor, of_scores: Tensor, *_: Tensor) -> Gradients:
    if not ctx.fits:
        return _raising(ctx, of_masks, no_backward("suppress_masks", across_ranks=True))
    return _padded(ctx, unless_suppressed(of_masks, *ctx.saved_tensors), of_scores)


def _remember_hyena(ctx: Any, inputs: Inputs, output: Tensor) -> None:
    _remember(ctx, inputs)


def _hyena_backward(ctx: Any, gradient: Tensor) -> Gradients:
    return _raising(ctx, gradient, no_backward("hyena_conv"))


def _remember_stepwise(ctx: Any, inputs: Inputs, output: Tensor | tuple[Tensor, ...]) -> None:
    ctx.mark_non_differentiable(*(output if isinstance(output, tuple) else (output,)))


GATHER_LINEAR = Rule(_remember_linear, _linear_backward)
GATHER_MASKS = Rule(_remember_masks, _gather_backward)
SUPPRESS_MASKS = Rule(_remember_masks, _suppress_backward)
HYENA_CONV = Rule(_remember_hyena, _hyena_backward)
STEPWISE = Rule(_remember_stepwise, lambda ctx, *_: _padded(ctx))
