"""The logits that Meta's memory encoder takes, written once."""

from pathlib import Path

from torch import Tensor

import shapejit
from shapejit.integrations._sam3.frame import NO_OBJECT_LOGIT

_UPSAMPLE = shapejit.operator(
    "sam3.upsample",
    "masks: f32[n, h, w], keep: bool[n], ceiling: float -> out: f32[n, 4 * h, 4 * w]",
    source=Path(__file__).with_name("upsample.cu").read_text(encoding="utf-8"),
    entry="upsample",
    grid="n * cdiv(h * w, 256)",
    block=256,
)


def upsampled_size(masks: Tensor) -> tuple[int, int]:
    return 4 * masks.shape[1], 4 * masks.shape[2]


def upsample_and_suppress(masks: Tensor) -> Tensor:
    """Of f32 logits `[N, H, W]`, `[N, 1, 4H, 4W]` with the shrunken masks clamped."""
    keep = shapejit.suppress_shrunken(masks, upsampled_size(masks))
    logits: Tensor = _UPSAMPLE(masks.contiguous(), keep, NO_OBJECT_LOGIT)
    return logits.unsqueeze(1)
