"""Each operator's results, allocated and not filled.

Nothing here refuses an argument. A wrong one is left for the real call, which names it and tells the group's other
ranks; an error while tracing could do neither.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import guard_or_false


def _size(tensor: object, axis: int) -> int:
    return tensor.shape[axis] if isinstance(tensor, Tensor) and -tensor.ndim <= axis < tensor.ndim else 0


def gather_linear(x: Tensor, weight: object, *_: object) -> Tensor:
    return x.new_empty((_size(x, -2), _size(weight, -2)))


def rope_index(input_ids: Tensor, *_: object) -> tuple[Tensor, Tensor]:
    batch, length = _size(input_ids, 0), _size(input_ids, 1)
    return input_ids.new_empty((3, batch, length), dtype=torch.int64), input_ids.new_empty(
        (batch, 1), dtype=torch.int64
    )


def gather_masks(masks: Tensor, scores: object, counts: Sequence[int] | None, *_: object) -> tuple[Tensor, Tensor]:
    total = _size(masks, 0) if counts is None else sum(counts)
    if guard_or_false(total < 0):
        total = 0
    return (
        masks.new_empty((total, *masks.shape[1:]), dtype=torch.float32),
        masks.new_empty((0 if scores is None else total,), dtype=torch.float32),
    )


def suppress_masks(
    masks: Tensor,
    scores: object,
    counts: Sequence[int] | None,
    _last_occluded: object,
    _iou_threshold: object,
    _reverse: object,
    return_areas: bool,
    *_: object,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    all_masks, all_scores = gather_masks(masks, scores, counts)
    total = all_masks.shape[0]
    return (
        all_masks,
        all_scores,
        masks.new_empty((total,), dtype=torch.bool),
        masks.new_empty((total if return_areas else 0,), dtype=torch.int64),
    )


def mask_iou(a: Tensor, b: object) -> Tensor:
    return a.new_empty((_size(a, 0), _size(b, 0)), dtype=torch.float32)


def hyena_conv(x1: Tensor, *_: object) -> Tensor:
    return x1.new_empty((_size(x1, 0), _size(x1, 2), _size(x1, 1)))
