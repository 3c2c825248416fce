"""Makes Meta's SAM 3 work on the masks of each frame with shapejit's operators.

Meta's package is not imported here: a model has loaded the modules that are patched.
"""

from __future__ import annotations

from typing import Any

from shapejit import ArgumentError
from shapejit.integrations._models import is_a, root_of
from shapejit.integrations._sam3 import in_meta, patching

__all__ = ["patch", "unpatch"]


def patch(model: Any) -> tuple[str, ...]:
    """Replace the steps of a frame that work on masks, and return their names.

    `model` is what `build_sam3_video_model` or `build_sam3_video_predictor` gives, or a module that holds the first.
    Steps that answer probes otherwise than shapejit stay as they are, with one warning. `mask_iou`, `nms_masks` and
    `fill_holes_in_mask_scores` change in each of Meta's modules that has them, and so for every model in the process.
    """
    return patching.patch(_parts_of(model), "Meta's sam3")


def unpatch(model: Any) -> None:
    """Undo `patch`. The modules get their functions back once no model is patched."""
    patching.unpatch(_parts_of(model))


def _parts_of(model: Any) -> patching.Parts:
    root = root_of(model, "a Sam3VideoPredictor")
    found = [each for each in root.modules() if is_a(each, "Sam3VideoBase")]
    if len(found) != 1:
        raise ArgumentError(
            f"model must hold one of Meta's video models, a Sam3VideoBase, but this {type(root).__name__} holds "
            f"{len(found)}; shapejit.integrations.transformers patches a Sam3VideoModel"
        )
    return in_meta.parts_of(found[0])
