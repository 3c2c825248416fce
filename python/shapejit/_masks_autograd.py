"""Gradients of the mask operators: they pass through the scores, and through every mask that is not suppressed."""

from typing import Any

import torch
from torch import Tensor

from shapejit import _native
from shapejit._gradients import check_alone


def unless_suppressed(of_masks: Tensor, suppressed: Tensor) -> Tensor:
    return of_masks.masked_fill(suppressed.view(suppressed.shape[0], *[1] * (of_masks.ndim - 1)), 0)


class GatherMasks(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, masks: Tensor, scores: Tensor | None, counts: list[int] | None, group: _native.Group | None
    ) -> tuple[Tensor, Tensor | None]:
        ctx.ranks = 1 if group is None else group.size
        return _native.gather_masks(masks, scores, counts, group)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        check_alone("gather_masks", ctx.ranks)
        return *gradients, None, None


class SuppressMasks(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        masks: Tensor,
        scores: Tensor | None,
        counts: list[int] | None,
        rule: tuple[Tensor, float, bool],
        group: _native.Group | None,
        with_areas: bool,
    ) -> tuple[Tensor | None, ...]:
        results = _native.suppress_masks(masks, scores, counts, *rule, group, None, with_areas)
        ctx.ranks = 1 if group is None else group.size
        ctx.save_for_backward(results[2])
        return results

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        check_alone("suppress_masks", ctx.ranks)
        (suppressed,) = ctx.saved_tensors
        of_masks, of_scores = gradients[:2]
        return unless_suppressed(of_masks, suppressed), of_scores, None, None, None, None
