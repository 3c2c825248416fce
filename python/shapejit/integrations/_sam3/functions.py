"""The three functions that transformers and Meta's package have alike."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

import shapejit
from shapejit.integrations._devices import kernels_reach
from shapejit.integrations._sam3 import scene
from shapejit.integrations._sam3.frame import are_logits
from shapejit.integrations._sam3.patching import Step
from shapejit.integrations._sam3.probing import Call, on_calls


def mask_iou(pred_masks: Tensor, gt_masks: Tensor) -> Any:
    if not (pred_masks.dtype is gt_masks.dtype is torch.bool and pred_masks.ndim == 3 and kernels_reach(pred_masks)):
        return NotImplemented
    return shapejit.mask_iou(pred_masks, gt_masks)


def nms_masks(pred_probs: Tensor, pred_masks: Tensor, prob_threshold: float, iou_threshold: float) -> Any:
    if not are_logits(pred_masks):
        return NotImplemented
    return shapejit.nms_masks(pred_masks, pred_probs, prob_threshold, iou_threshold)


def fill_holes_in_mask_scores(
    mask: Tensor, max_area: int, fill_holes: bool = True, remove_sprinkles: bool = True
) -> Any:
    if not (max_area > 0 and fill_holes and remove_sprinkles and are_logits(mask, with_channel=True)):
        return NotImplemented
    return shapejit.fill_holes(mask.squeeze(1), max_area).unsqueeze(1)


def _iou_calls() -> Iterator[Call]:
    masks = scene.rectangles() > 0
    yield {"pred_masks": masks, "gt_masks": masks[5:]}


def _nms_calls() -> Iterator[Call]:
    scores = torch.tensor(list(scene.SCORES.values()))
    for least, most in (0.5, 0.1), (0.25, 0.7):
        yield {"pred_probs": scores, "pred_masks": scene.rectangles(), "prob_threshold": least, "iou_threshold": most}


def _filling_calls() -> Iterator[Call]:
    yield {"mask": scene.speckled()[:, None], "max_area": 5}


IOU = Step("mask_iou", mask_iou, on_calls(_iou_calls))
NMS = Step("nms_masks", nms_masks, on_calls(_nms_calls))
FILLING = Step("fill_holes_in_mask_scores", fill_holes_in_mask_scores, on_calls(_filling_calls))
