"""The work of the methods that transformers and Meta's package have under different signatures."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

import shapejit
from shapejit.integrations._devices import kernels_reach

_LOGIT_TYPES = (torch.float32, torch.bfloat16, torch.float16)
NO_OBJECT_LOGIT = -10.0

# What counts as the last occlusion of an object that has none yet: if it is being removed, and if not.
_AFTER_ALL, _NEVER = 100000, -1


def are_logits(masks: Tensor, *, with_channel: bool = False) -> bool:
    """Whether the operators serve these masks, which are `[N, H, W]` or `[N, 1, H, W]`."""
    shaped = masks.ndim == 4 and masks.shape[1] == 1 if with_channel else masks.ndim == 3
    return shaped and masks.dtype in _LOGIT_TYPES and kernels_reach(masks) and not masks.requires_grad


def defaults_to_f32() -> bool:
    """The originals divide areas and rank scores in PyTorch's default dtype."""
    return torch.get_default_dtype() is torch.float32


def beside(masks: Tensor, values: Sequence[float], dtype: torch.dtype) -> Tensor:
    """On the device of `masks`, without waiting for its stream."""
    return torch.tensor(values, dtype=dtype, device="cpu").to(masks.device, non_blocking=True)


def groups(masks: Tensor, prompts: Sequence[int]) -> Tensor | None:
    return beside(masks, prompts, torch.int64) if len(set(prompts)) > 1 else None


def suppress_occluded(
    model: Any,
    masks: Tensor,
    ids: Sequence[int],
    before: Mapping[int, Tensor],
    removed: Collection[int],
    frame: int,
    reverse: bool,
    prompts: Sequence[int] = (),
) -> dict[int, Tensor]:
    """Suppresses in place, and returns each object's last occlusion, given those `before`."""
    if new := [each for each in ids if each not in before]:
        first = beside(masks, [_AFTER_ALL if each in removed else _NEVER for each in new], torch.int64)
        before = {**before, **_by_id(new, first)}
    last = torch.cat([before[each] for each in ids])
    threshold = model.suppress_overlapping_based_on_recent_occlusion_threshold
    _, _, suppressed, areas = shapejit.suppress_masks(
        masks, None, None, last, threshold, reverse, out=masks, return_areas=True, prompts=groups(masks, prompts)
    )
    return _by_id(ids, last.masked_fill_(areas.logical_not().logical_or_(suppressed), frame))


def _by_id(ids: Sequence[int], values: Tensor) -> dict[int, Tensor]:
    return dict(zip(ids, values.unsqueeze(1).unbind(), strict=True))


class Shown(NamedTuple):
    ids: list[int]  # ascending
    masks: Tensor  # bool, at the video's size
    boxes: Tensor  # f32, from before the masks compete


def show(
    masks: Mapping[int, Tensor],
    size: tuple[int, int],
    hidden: Collection[int],
    scores: Mapping[int, float],
    prompts: Mapping[int, int] | None = None,
) -> Shown:
    """The objects that are neither hidden nor empty. `masks` has at least one, as `[1, H, W]` logits or bools."""

    def stacked(ids: list[int]) -> Tensor:
        return torch.cat([masks[each] for each in ids]) if ids else next(iter(masks.values()))[:0]

    # Leaving out the empty masks first spares a copy of the rendered ones.
    ids = sorted(masks.keys() - hidden)
    stack = stacked(ids)
    filled = [not peak <= 0 for peak in stack.amax((1, 2)).tolist()]
    while True:
        if not all(filled):
            ids = [each for each, is_filled in zip(ids, filled, strict=True) if is_filled]
            stack = stacked(ids)
        stack = stack.half() if stack.dtype is torch.bool else stack
        ranks = [scores.get(each, 0.0) for each in ids]
        rendered, boxes, areas = shapejit.render_masks(
            stack,
            size,
            scores=beside(stack, ranks, torch.float32),
            prompts=None if prompts is None else groups(stack, [prompts[each] for each in ids]),
        )
        boxes, filled = boxes.float(), areas.tolist()
        if all(filled):  # a faint pixel may vanish in upsampling
            break
        del rendered
    # In the originals, objects compete with a background of zero too, unless there is only one.
    for index, score in enumerate(ranks):
        if score <= 0 and len(ids) > 1:
            rendered[index].zero_()
    return Shown(ids, rendered, boxes)
