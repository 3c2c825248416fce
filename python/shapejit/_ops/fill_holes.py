from __future__ import annotations

from typing import TYPE_CHECKING

from shapejit._operator import Operator

if TYPE_CHECKING:
    from torch import Tensor


def _backward(grad_out: Tensor, masks: Tensor, out: Tensor) -> dict[str, Tensor]:
    return {"masks": grad_out.masked_fill((out < masks) | (out > masks), 0)}  # a NaN is never changed


_OPERATOR = Operator("fill_holes", backward=_backward)


def fill_holes(masks: Tensor, max_area: int, *, out: Tensor | None = None) -> Tensor:
    """Return the logits `masks [N, H, W]` with their small holes filled and their specks removed.

    Components are 8-connected. Those of pixels `<= 0` with at most `max_area` pixels become 0.1. Then those of pixels
    `> 0` with at most that many, and at most half of the mask's, become -0.1. `out` may be `masks` itself.
    """
    result: Tensor = _OPERATOR.call((masks, max_area), None, out)
    return result
