"""SAM 3's gathering and suppression of masks."""

from __future__ import annotations

from collections.abc import Iterable

from torch import Tensor
from torch.distributed import ProcessGroup

from shapejit._group import Group
from shapejit._ops.masks import suppress_masks
from shapejit._torch.tensor_memory import may_convert
from shapejit.compat._default_group import or_default


def solution(
    low_res_masks_local: Tensor,
    obj_scores_local: Tensor,
    num_obj_per_gpu: Iterable[int],
    last_occluded: Tensor,
    iou_threshold: float = 0.7,
    reverse: bool = False,
    group: Group | ProcessGroup | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """`shapejit.suppress_masks`, where `group=None` is torch.distributed's default group.

    Scores may also be a column `[n, 1]`, and `last_occluded` may be of any type, on any device.
    """
    ranks = or_default("suppress_masks", group)
    masks, scores = low_res_masks_local, obj_scores_local
    if isinstance(scores, Tensor) and scores.ndim == 2 and may_convert(scores) and scores.shape[1] == 1:
        scores = scores[:, 0]
    if isinstance(masks, Tensor) and isinstance(last_occluded, Tensor) and may_convert(last_occluded):
        last_occluded = last_occluded.long().to(masks.device)
    return suppress_masks(masks, scores, num_obj_per_gpu, last_occluded, iou_threshold, reverse, ranks)
