"""The mask operators."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from shapejit._operator import Operator
from shapejit._ops.mask_types import comparable, integers, logits

if TYPE_CHECKING:
    from collections.abc import Iterable

    from torch import Tensor
    from torch.distributed import ProcessGroup

    from shapejit._group import Group


def _gather_backward(grad_out: Tensor, grad_out_scores: Tensor) -> dict[str, Tensor]:
    return {"masks": grad_out, "scores": grad_out_scores}


def _suppress_backward(grad_out: Tensor, grad_out_scores: Tensor, suppressed: Tensor) -> dict[str, Tensor]:
    dropped = suppressed.view(suppressed.shape[0], *[1] * (grad_out.ndim - 1))
    return {"masks": grad_out.masked_fill(dropped, 0), "scores": grad_out_scores}


_LOGITS = {"masks": logits, "scores": logits}
_GATHER = Operator("gather_masks", backward=_gather_backward, convert=_LOGITS)
_SUPPRESS = Operator(
    "suppress_masks",
    backward=_suppress_backward,
    convert=_LOGITS | {"last_occluded": integers, "prompts": integers},
    added="prompts",
)
_NMS = Operator("nms_masks", convert={"masks": comparable, "scores": logits})
_IOU = Operator("mask_iou", stepwise=True, convert={"a": comparable, "b": comparable})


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
    prompts: Tensor | None = None,
) -> tuple[Any, ...]:
    """Gather as `gather_masks` does, then fill with -10 each mask that yields to one that it overlaps.

    Of two objects whose IoU reaches the threshold, the one with the greater `last_occluded` (the lesser with `reverse`)
    yields, provided that the other's is not negative. Returns `(masks, scores, suppressed)` for the objects of all
    ranks, and with `return_areas` also each mask's count of positive pixels before suppression. `out` is float32 or
    of the type of `masks`, and may be `masks` itself. With `prompts`, only objects of equal values there compete.
    """
    values = masks, scores, num_obj_per_gpu, last_occluded, iou_threshold, reverse, prompts, return_areas
    results: tuple[Any, ...] = _SUPPRESS.call(values, group, out)
    return results if return_areas else results[:3]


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
    results: tuple[Tensor, Tensor | None] = _GATHER.call((masks, scores, num_obj_per_gpu), group)
    return results


def mask_iou(a: Tensor, b: Tensor) -> Tensor:
    """Return the intersection over union of each mask of `a [N, ...]` with each of `b [M, ...]`, as float32 `[N, M]`.

    Masks are logits or bools: a pixel counts if it is greater than zero. The IoU of two empty masks is 0.
    """
    result: Tensor = _IOU.call((a, b))
    return result


def nms_masks(masks: Tensor, scores: Tensor, score_threshold: float, iou_threshold: float) -> Tensor:
    """Return which of the masks `[N, ...]` survive non-maximum suppression, as bool `[N]`.

    Of those that score above `score_threshold`, best first and then by index, each that is kept drops the later ones
    whose IoU with it is above `iou_threshold`.
    """
    keep: Tensor = _NMS.call((masks, scores, score_threshold, iou_threshold))
    return keep
