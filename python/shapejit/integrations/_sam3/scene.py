"""Small masks in which every rule of a step shows. Their logits are whole, so upsampling to SIZE rounds nothing."""

from __future__ import annotations

import torch
from torch import Tensor

SIDE = 32
SIZE = 64, 128
FRAME = 9

# Top, bottom, left and right, and the logit inside.
_RECTANGLES = (
    (0, 10, 0, 10, 5),
    (0, 10, 0, 7, 4),  # its IoU with the first is exactly 0.7
    (0, 10, 7, 17, 3),
    (12, 22, 0, 10, 2),  # keeps exactly 0.3 of its area from the next
    (12, 22, 3, 20, 6),
    (24, 32, 0, 14, 1),  # keeps a little less
    (24, 32, 4, 20, 7),
    (0, 0, 0, 0, 0),
    (0, 10, 0, 10, 5),  # the first again, but of another prompt
    (0, 9, 0, 10, 2),
    (13, 22, 3, 20, 1),
    (24, 32, 5, 20, 2),
    (0, 0, 0, 0, 0),  # alone in its prompt, and its score is exactly a threshold
)
IDS = (3, 1, 4, 15, 9, 2, 6, 5, 35, 8, 97, 93, 23)
PROMPTS = dict(zip(IDS, (0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 0, 0, 2), strict=True))
SCORES = dict(zip(IDS, (0.6, 0.9, 0.7, 0.2, 0.8, 0.95, 0.65, 0.75, 0.5, 0.55, 0.85, 0.3, 0.25), strict=True))

# Two scores are equal, one is negative, and the others are missing.
TRACKER_SCORES = {3: 0.5, 1: 0.75, 4: 0.5, 15: 0.9, 9: 0.25, 2: -1e4, 35: 0.125, 8: 0.3, 97: 1.0}

REMOVED = {93, 8}


def last_occluded() -> dict[int, Tensor]:
    """The other objects are new."""
    return {key: torch.tensor([frame]) for key, frame in {3: 2, 1: 5, 35: 7, 8: 4, 9: 3, 6: 0, 4: -1}.items()}


def rectangles() -> Tensor:
    masks = torch.full((len(_RECTANGLES), SIDE, SIDE), -3.0)
    for mask, (top, bottom, left, right, logit) in zip(masks, _RECTANGLES, strict=True):
        mask[top:bottom, left:right] = logit
    return masks


def speckled() -> Tensor:
    """With holes and specks of many sizes. In the last mask, one speck is half of the foreground."""
    noise = torch.randint(-4, 5, (3, SIDE, SIDE), generator=torch.Generator().manual_seed(0)).float()
    noise[0] += 2
    noise[1] -= 1
    noise[2] = -1
    noise[2, 0, :3] = noise[2, 2, :2] = noise[2, 4, 0] = 1
    return noise
