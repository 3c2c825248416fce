"""The steps of Meta's video model. Parameters have the originals' names."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

import shapejit
from shapejit.integrations._comparing import difference
from shapejit.integrations._devices import kernels_reach
from shapejit.integrations._replacement import original_of
from shapejit.integrations._sam3 import frame, functions, scene
from shapejit.integrations._sam3.patching import Parts, Step
from shapejit.integrations._sam3.probing import Call, on_calls
from shapejit.integrations._sam3.stand_in import StepStandIn
from shapejit.integrations._sam3.upsampling import upsample_and_suppress, upsampled_size

_VIDEO, _IMAGE = "sam3.model.sam3_video_base", "sam3.model.sam3_image"


def parts_of(model: Any) -> Parts:
    return Parts(
        model,
        [(_VIDEO, functions.IOU), (_IMAGE, functions.NMS), (_VIDEO, functions.FILLING)],
        [(model, _OCCLUSION), (model, _MEMORIES), (model, _RENDERING), (model, _OUTPUTS)],
    )


def suppress_occluded(
    model: Any,
    frame_idx: int,
    tracker_low_res_masks_global: Tensor,
    tracker_metadata_prev: dict[str, Any],
    tracker_metadata_new: dict[str, Any],
    obj_ids_newly_removed: set[int],
    reverse: bool = False,
) -> Any:
    masks, ids = tracker_low_res_masks_global, list(tracker_metadata_prev["obj_ids_all_gpu"])
    if not (ids and frame.are_logits(masks)):
        return NotImplemented
    tracker_metadata_new["obj_id_to_last_occluded"] = frame.suppress_occluded(
        model, masks, ids, tracker_metadata_prev["obj_id_to_last_occluded"], obj_ids_newly_removed, frame_idx, reverse
    )
    return masks


class _Except:
    """An object, except for some attributes."""

    def __init__(self, whole: object, **others: object) -> None:
        vars(self).update(others, _whole=whole)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._whole, name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._whole, name, value)


def _unbound_original(model: Any) -> Any:
    method: Any = original_of(model, _MEMORIES.name)
    return method.__func__


def update_memories(
    model: Any, tracker_inference_states: Any, frame_idx: int, tracker_metadata: Any, low_res_masks: Tensor
) -> Any:
    """The original gets no masks to upsample, and then all of them from what it calls to suppress the shrunken ones."""
    masks, size = low_res_masks, tuple(model.tracker.maskmem_backbone.mask_downsampler.interpol_size)
    suppresses = len(tracker_inference_states) > 0 and getattr(model, "_warm_up_complete", True)
    in_f32 = masks.dtype is torch.float32 and frame.defaults_to_f32()  # 16 bits would tie where the source does not
    if not (suppresses and in_f32 and frame.are_logits(masks) and size == upsampled_size(masks)):
        return NotImplemented
    logits = upsample_and_suppress(masks)
    served = _Except(model, tracker=_Except(model.tracker, _suppress_object_pw_area_shrinkage=lambda _: logits))
    return _unbound_original(model)(served, tracker_inference_states, frame_idx, tracker_metadata, masks[:0])


def build_outputs(
    model: Any,
    frame_idx: int,
    num_frames: int,
    reverse: bool,
    det_out: dict[str, Tensor],
    tracker_low_res_masks_global: Tensor,
    tracker_obj_scores_global: Tensor,
    tracker_metadata_prev: dict[str, Any],
    tracker_update_plan: dict[str, Any],
    orig_vid_height: int,
    orig_vid_width: int,
    reconditioned_obj_ids: set[int] | None = None,
    det_to_matched_trk_obj_ids: Any = None,
) -> Any:
    tracked, detected, plan = tracker_low_res_masks_global, det_out["mask"], tracker_update_plan
    if not (frame.are_logits(tracked) and frame.are_logits(detected)):
        return NotImplemented
    results: dict[int, Tensor] = {}

    def render(ids: Any, masks: Tensor) -> None:
        rendered = shapejit.render_masks(masks, (orig_vid_height, orig_vid_width))[0]
        results.update(zip(ids, rendered.unsqueeze(1).unbind(), strict=True))

    def detections(indices: Any) -> Tensor:
        return detected.index_select(0, frame.beside(detected, indices, torch.int64))

    render(tracker_metadata_prev["obj_ids_all_gpu"], tracked)
    if len(plan["new_det_obj_ids"]) > 0:
        render(plan["new_det_obj_ids"], shapejit.fill_holes(detections(plan["new_det_fa_inds"]), model.fill_hole_area))
    matches = plan.get("trk_id_to_max_iou_high_conf_det", {})
    if corrected := [each for each in reconditioned_obj_ids or () if matches.get(each) is not None]:
        render(corrected, detections([matches[each] for each in corrected]))
    return results


def postprocess_output(
    _model: Any,
    inference_state: dict[str, Any],
    out: dict[str, Any],
    removed_obj_ids: Any = None,
    suppressed_obj_ids: Any = None,
    unconfirmed_obj_ids: Any = None,
) -> Any:
    masks, height, width = out["obj_id_to_mask"], inference_state["orig_height"], inference_state["orig_width"]
    first: Any = next(iter(masks.values()), None)
    served = first is not None and (first.dtype, first.shape) == (torch.bool, (1, height, width))
    if not (served and kernels_reach(first) and frame.defaults_to_f32()):
        return NotImplemented

    lists = removed_obj_ids, suppressed_obj_ids, unconfirmed_obj_ids
    hidden = {each for ids in lists if ids is not None for each in ids}
    ids, shown, boxes = frame.show(masks, (height, width), hidden, out["obj_id_to_tracker_score"])
    boxes[:, 2:] -= boxes[:, :2]
    boxes[:, 0::2] /= width
    boxes[:, 1::2] /= height
    return {
        "out_obj_ids": torch.tensor(ids, dtype=torch.int64).numpy(force=True),
        "out_probs": torch.tensor([out["obj_id_to_score"][each] for each in ids]).numpy(force=True),
        "out_boxes_xywh": boxes.numpy(force=True),
        "out_binary_masks": shown.numpy(force=True),
        "frame_stats": out.get("frame_stats"),
    }


def _metadata() -> dict[str, Any]:
    return {"obj_ids_all_gpu": torch.tensor(scene.IDS).numpy(), "obj_id_to_last_occluded": scene.last_occluded()}


def _occlusion_calls() -> Iterator[Call]:
    for reverse in False, True:
        yield {
            "frame_idx": scene.FRAME,
            "tracker_low_res_masks_global": scene.rectangles(),
            "tracker_metadata_prev": _metadata(),
            "tracker_metadata_new": {},
            "obj_ids_newly_removed": scene.REMOVED,
            "reverse": reverse,
        }


def _probe_memories(stand_in: StepStandIn, device: torch.device) -> str | None:
    """Compares what the memory encoder is given."""

    def record(state: dict[str, Any], *given: Any, **_: Any) -> tuple[None, None]:
        state["encoded"] = given
        return None, None

    masks = scene.rectangles()
    encoder = SimpleNamespace(mask_downsampler=SimpleNamespace(interpol_size=upsampled_size(masks)))
    tracker = _Except(stand_in.owner.tracker, maskmem_backbone=encoder, _run_memory_encoder=record)
    model = _Except(stand_in.owner, tracker=tracker, rank=0, _warm_up_complete=True)
    states = []
    for method, given in (_unbound_original(model), masks), (update_memories, masks.to(device)):
        states.append({"obj_ids": scene.IDS, "output_dict": defaultdict(dict)})
        method(model, states[-1:], scene.FRAME, {"num_obj_per_gpu": [len(masks)]}, given)
    return difference("state", *states)


def _rendering_calls() -> Iterator[Call]:
    yield {
        "frame_idx": scene.FRAME,
        "num_frames": 2 * scene.FRAME,
        "reverse": False,
        "det_out": {"mask": scene.speckled()},
        "tracker_low_res_masks_global": scene.rectangles(),
        "tracker_obj_scores_global": torch.zeros(len(scene.IDS)),
        "tracker_metadata_prev": _metadata(),
        "tracker_update_plan": {
            "new_det_fa_inds": torch.tensor([2, 0]).numpy(),
            "new_det_obj_ids": torch.tensor([100, 101]).numpy(),
            "trk_id_to_max_iou_high_conf_det": {4: 1, 9: 0},
        },
        "orig_vid_height": scene.SIZE[0],
        "orig_vid_width": scene.SIZE[1],
        "reconditioned_obj_ids": {4, 6},
    }


def _output_calls() -> Iterator[Call]:
    masks = torch.nn.functional.interpolate(scene.rectangles()[:, None], scene.SIZE) > 0
    out = {
        "obj_id_to_mask": dict(zip(scene.IDS, masks, strict=True)),
        "obj_id_to_score": scene.SCORES,
        "obj_id_to_tracker_score": scene.TRACKER_SCORES,
        "frame_stats": {"objects": len(masks)},
    }
    call = {"inference_state": {"orig_height": scene.SIZE[0], "orig_width": scene.SIZE[1]}, "out": out}
    yield call | {"removed_obj_ids": {97}, "suppressed_obj_ids": {93}, "unconfirmed_obj_ids": [35]}
    yield call | {"suppressed_obj_ids": set(scene.IDS) - {2}}


_OCCLUSION = Step("_suppress_overlapping_based_on_recent_occlusion", suppress_occluded, on_calls(_occlusion_calls))
_MEMORIES = Step("_tracker_update_memories", update_memories, _probe_memories)
_RENDERING = Step("build_outputs", build_outputs, on_calls(_rendering_calls))
_OUTPUTS = Step("_postprocess_output", postprocess_output, on_calls(_output_calls))
