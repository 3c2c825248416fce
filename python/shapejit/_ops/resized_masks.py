"""The operators on masks at another resolution."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from shapejit._errors import ArgumentError
from shapejit._numbers import whole
from shapejit._operator import Operator
from shapejit._ops.mask_types import integers, logits

if TYPE_CHECKING:
    from collections.abc import Sequence

    from torch import Tensor

_OWN_SIZE = -1, -1
_SHRUNKEN = Operator("suppress_shrunken", convert={"masks": logits, "prompts": integers})
_RENDER = Operator("render_masks", convert={"masks": logits, "prompts": integers, "scores": logits})


def _sides(op: str, size: Any) -> tuple[int, int]:
    if isinstance(size, (tuple, list)) and len(size) == 2:
        height, width = whole(op, "size[0]", size[0]), whole(op, "size[1]", size[1])
        if height >= 0 and width >= 0:
            return height, width
    raise ArgumentError(f"{op}: size is {size!r}, but must be a height and a width that are not negative")


def suppress_shrunken(
    masks: Tensor, size: Sequence[int] | None = None, *, prompts: Tensor | None = None, threshold: float = 0.3
) -> Tensor:
    """Return which of the logits `[N, H, W]` keep at least `threshold` of their area, as bool `[N]`.

    After bilinear resizing to `size`, each pixel goes to the object with the highest logit there. With `prompts`, only
    objects of equal values there compete. Among equals the lower index wins.
    """
    sides = _OWN_SIZE if size is None else _sides("suppress_shrunken", size)
    keep: Tensor = _SHRUNKEN.call((masks, *sides, prompts, threshold))
    return keep


def render_masks(
    masks: Tensor, size: Sequence[int], *, scores: Tensor | None = None, prompts: Tensor | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the logits `[N, H, W]`, resized bilinearly, as bool masks `[N, *size]`, with their boxes and areas.

    A box is int32 `(x0, y0, x1, y1)`, inclusive, and zeros for an empty mask. With `scores`, a pixel stays only with
    the best object of its prompt that covers it; boxes and areas are from before that.
    """
    results: tuple[Tensor, Tensor, Tensor] = _RENDER.call((masks, *_sides("render_masks", size), prompts, scores))
    return results
