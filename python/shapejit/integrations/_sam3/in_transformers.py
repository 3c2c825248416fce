"""The steps of transformers' `Sam3VideoModel` and `Sam3VideoProcessor`. Parameters have the originals' names."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

import shapejit
from shapejit.integrations._sam3 import frame, functions, scene
from shapejit.integrations._sam3.patching import Parts, Step
from shapejit.integrations._sam3.probing import Call, on_calls

_MODULE = "transformers.models.sam3_video.modeling_sam3_video"


def parts_of(model: Module | None, processor: object) -> Parts:
    methods: list[tuple[object, Step]] = [] if processor is None else [(processor, _OUTPUTS)]
    if model is None:
        return Parts(None, [], methods)
    shared = [(_MODULE, step) for step in (functions.IOU, functions.NMS, functions.FILLING)]
    return Parts(model, shared, [(model, _OCCLUSION), (model, _SHRINKAGE), *methods])


def suppress_occluded(
    model: Any,
    inference_session: Any,
    frame_idx: int,
    tracker_low_res_masks_global: Tensor,
    tracker_metadata_new: dict[str, Any],
    obj_ids_newly_removed: set[int],
    reverse: bool = False,
) -> Any:
    masks, ids = tracker_low_res_masks_global, inference_session.obj_ids
    if not (ids and frame.are_logits(masks)):
        return NotImplemented
    before, prompt_of = inference_session.obj_id_to_last_occluded, inference_session.obj_id_to_prompt_id
    tracker_metadata_new["obj_id_to_last_occluded"] = frame.suppress_occluded(
        model, masks, ids, before, obj_ids_newly_removed, frame_idx, reverse, [prompt_of[each] for each in ids]
    )
    return masks


def suppress_shrunken(_model: Any, pred_masks: Tensor, prompt_ids: list[int] | None = None) -> Any:
    if not (frame.are_logits(pred_masks, with_channel=True) and frame.defaults_to_f32()):
        return NotImplemented
    prompts = [0] * len(pred_masks) if prompt_ids is None else prompt_ids
    if not isinstance(prompts, list) or len(prompts) != len(pred_masks) or len(prompts) < 2:
        return NotImplemented
    keep = shapejit.suppress_shrunken(pred_masks.squeeze(1), prompts=frame.groups(pred_masks, prompts))
    counts = Counter(prompts)
    if 1 in counts.values():  # an object without rivals stays as it is, even if it is empty
        keep |= frame.beside(pred_masks, [counts[each] == 1 for each in prompts], torch.bool)
    ceilings = pred_masks.new_full(keep.shape, frame.NO_OBJECT_LOGIT).masked_fill_(keep, torch.inf)
    return pred_masks.clamp(max=ceilings.view(-1, 1, 1, 1))


def postprocess_outputs(_processor: Any, inference_session: Any, model_outputs: Any, original_sizes: Any = None) -> Any:
    session, masks = inference_session, model_outputs["obj_id_to_mask"]
    size = session.video_height, session.video_width
    if None in size and original_sizes is not None:
        height, width = torch.as_tensor(original_sizes).flatten()[:2].tolist()
        size = int(height), int(width)
    if None in size or not (masks and frame.are_logits(next(iter(masks.values()))) and frame.defaults_to_f32()):
        return NotImplemented

    hidden = {*(model_outputs["suppressed_obj_ids"] or ()), *session.hotstart_removed_obj_ids}
    shown = frame.show(masks, size, hidden, model_outputs["obj_id_to_tracker_score"], session.obj_id_to_prompt_id)
    by_prompt: dict[str, list[int]] = {}
    for each in shown.ids:
        by_prompt.setdefault(session.prompts[session.obj_id_to_prompt_id[each]], []).append(each)
    score_of = model_outputs["obj_id_to_score"]
    return {
        "object_ids": torch.tensor(shown.ids, dtype=torch.int64),
        "scores": torch.tensor([score_of[each] for each in shown.ids]),
        "boxes": shown.boxes,
        "masks": shown.masks,
        "prompt_to_obj_ids": by_prompt,
    }


def _session(size: tuple[int | None, int | None] = scene.SIZE) -> SimpleNamespace:
    return SimpleNamespace(
        obj_ids=list(scene.IDS),
        obj_id_to_last_occluded=scene.last_occluded(),
        obj_id_to_prompt_id=scene.PROMPTS,
        prompts={0: "cat", 1: "dog", 2: "bird"},
        hotstart_removed_obj_ids={97},
        video_height=size[0],
        video_width=size[1],
    )


def _occlusion_calls() -> Iterator[Call]:
    for reverse in False, True:
        yield {
            "inference_session": _session(),
            "frame_idx": scene.FRAME,
            "tracker_low_res_masks_global": scene.rectangles(),
            "tracker_metadata_new": {},
            "obj_ids_newly_removed": scene.REMOVED,
            "reverse": reverse,
        }


def _shrinkage_calls() -> Iterator[Call]:
    for prompts in None, list(scene.PROMPTS.values()):
        yield {"pred_masks": scene.rectangles()[:, None], "prompt_ids": prompts}


def _output_calls() -> Iterator[Call]:
    outputs = {
        "obj_id_to_mask": dict(zip(scene.IDS, scene.rectangles()[:, None], strict=True)),
        "obj_id_to_score": scene.SCORES,
        "obj_id_to_tracker_score": scene.TRACKER_SCORES,
        "suppressed_obj_ids": {93},
    }
    yield {"inference_session": _session(), "model_outputs": outputs}
    alone = outputs | {"suppressed_obj_ids": set(scene.IDS) - {2}}
    yield {"inference_session": _session((None, None)), "model_outputs": alone, "original_sizes": [list(scene.SIZE)]}


_OCCLUSION = Step("_suppress_overlapping_based_on_recent_occlusion", suppress_occluded, on_calls(_occlusion_calls))
_SHRINKAGE = Step("_suppress_object_pw_area_shrinkage", suppress_shrunken, on_calls(_shrinkage_calls))
_OUTPUTS = Step("postprocess_outputs", postprocess_outputs, on_calls(_output_calls))
