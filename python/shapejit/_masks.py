"""The mask operators."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import shapejit
from shapejit import _native
from shapejit._arguments import comparable, frames, logits, object_counts, real
from shapejit._gradients import mark_written, needs_gradient
from shapejit._group import Group, native_group, refusing
from shapejit._pytorch import is_traced

if TYPE_CHECKING:
    from collections.abc import Iterable

    from torch import Tensor
    from torch.distributed import ProcessGroup


def suppress_masks(
    masks: Tensor,
    scores: Tensor | None,
    num_obj_per_gpu: Iterable[int] | None,
    last_occluded: Tensor,
    iou_threshold: float = 0.7,
    reverse: bool = False,
    group: Group | ProcessGroup | None = None,
    *,
    out: Tensor | None = None,
    return_areas: bool = False,
) -> tuple[Any, ...]:
    """Gather as `gather_masks` does, then fill with -10 each mask that yields to one that it overlaps.

    Of two objects whose IoU reaches the threshold, the one with the greater `last_occluded` (the lesser with `reverse`)
    yields, provided that the other's is not negative. Returns `(masks, scores, suppressed)` for the objects of all
    ranks, and with `return_areas` also each mask's count of positive pixels before suppression. `out` is float32, and
    may be `masks` itself.
    """
    if is_traced(masks):
        return shapejit._traced.suppress_masks(
            masks, scores, num_obj_per_gpu, last_occluded, iou_threshold, reverse, group, out, return_areas
        )

    op = "suppress_masks"
    native = None if group is None else native_group(group, masks)
    with refusing(native):
        masks, scores, counts = logits(masks), logits(scores), object_counts(op, num_obj_per_gpu)
        rule = frames(last_occluded), real(op, "iou_threshold", iou_threshold), bool(reverse)
        with_areas = bool(return_areas)
        tracked = needs_gradient(op, out, masks=masks, scores=scores)

    results: tuple[Any, ...]
    if tracked:
        from shapejit._masks_autograd import SuppressMasks

        results = SuppressMasks.apply(masks, scores, counts, rule, native, with_areas)  # type: ignore[no-untyped-call]
    else:
        results = _native.suppress_masks(masks, scores, counts, *rule, native, out, with_areas)
    mark_written(out)
    return results if with_areas else results[:3]


def gather_masks(
    masks: Tensor,
    scores: Tensor | None,
    num_obj_per_gpu: Iterable[int] | None,
    group: Group | ProcessGroup | None = None,
) -> tuple[Tensor, Tensor | None]:
    """Return every rank's masks `[n, ...]` and scores `[n]`, concatenated, as float32.

    `num_obj_per_gpu` lists every rank's `n`, and is the same on all ranks; without a group it may be `None`. If
    `scores` is `None`, on all ranks, so is the second result.
    """
    if is_traced(masks):
        return shapejit._traced.gather_masks(masks, scores, num_obj_per_gpu, group)

    native = None if group is None else native_group(group, masks)
    with refusing(native):
        masks, scores, counts = logits(masks), logits(scores), object_counts("gather_masks", num_obj_per_gpu)
        tracked = needs_gradient("gather_masks", masks=masks, scores=scores)

    if tracked:
        from shapejit._masks_autograd import GatherMasks

        results: tuple[Tensor, Tensor | None]
        results = GatherMasks.apply(masks, scores, counts, native)  # type: ignore[no-untyped-call]
        return results
    return _native.gather_masks(masks, scores, counts, native)


def mask_iou(a: Tensor, b: Tensor) -> Tensor:
    """Return the intersection over union of each mask of `a [N, ...]` with each of `b [M, ...]`, as float32 `[N, M]`.

    Masks are logits or bools: a pixel counts if it is greater than zero. The IoU of two empty masks is 0.
    """
    if is_traced(a):
        return shapejit._traced.mask_iou(a, b)
    return _native.mask_iou(comparable(a), comparable(b))
