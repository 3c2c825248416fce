"""One frame of SAM 3, as calls of transformers' own functions and methods, which may be patched or not."""

import importlib
import importlib.util
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from benchmark import inputs
from shapejit.integrations._sam3.upsampling import upsample_and_suppress, upsampled_size

modeling: Any = importlib.import_module("transformers.models.sam3_video.modeling_sam3_video")
processing: Any = importlib.import_module("transformers.models.sam3_video.processing_sam3_video")

Call = Callable[[], Any]

FRAME = 50
VIDEO = 1080, 1920


def lend_metas_kernels() -> None:
    """They stand in for the optional ones without which transformers skips two steps, and for torchvision's boxes."""
    nms, components, boxes = map(_metas_file, ("triton/nms", "triton/connected_components", "masks_ops"))
    modeling.cv_utils_kernel = SimpleNamespace(
        generic_nms=lambda ious, scores, limit, **_: nms.nms_triton(ious, scores, limit),
        cc_2d=lambda masks, **_: components.connected_components_triton(masks),
    )
    processing.masks_to_boxes = lambda masks: boxes.masks_to_boxes(masks, range(len(masks)))


def _metas_file(name: str) -> Any:
    """By itself, since importing the package needs all of its dependencies."""
    package = importlib.util.find_spec("sam3")
    if package is None or package.origin is None:
        raise ModuleNotFoundError("the unpatched steps need Meta's kernels: pip install --no-deps sam3")
    path = Path(package.origin).parent / "perflib" / f"{name}.py"
    spec: Any = importlib.util.spec_from_file_location(f"sam3_{path.stem}", path)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


class Frame:
    """As many detections as tracked objects, of one prompt, and all above the score threshold."""

    def __init__(self, count: int, side: int = inputs.SIDE, video: tuple[int, int] = VIDEO) -> None:
        # The networks play no part in these steps, so there are none.
        self.model = object.__new__(modeling.Sam3VideoModel)
        self.processor = object.__new__(processing.Sam3VideoProcessor)
        torch.nn.Module.__init__(self.model)
        self.model.suppress_overlapping_based_on_recent_occlusion_threshold = 0.7

        self.tracks, _, _, last_occluded = inputs.discs(count, side)
        self.detections = self.tracks + inputs.noise(self.tracks.shape)
        self.inside = self.detections > 0, self.tracks > 0
        self.scores = 0.99 - 0.48 * torch.randperm(count, device=inputs.DEVICE) / count
        self.suppressed = self.tracks.clone()
        ids = list(range(count))
        self.session = SimpleNamespace(
            obj_ids=ids,
            obj_id_to_last_occluded=dict(enumerate(last_occluded.split(1))),
            obj_id_to_prompt_id=dict.fromkeys(ids, 0),
            prompts={0: "person"},
            hotstart_removed_obj_ids=set(),
            video_height=video[0],
            video_width=video[1],
        )
        self.outputs = {
            "obj_id_to_mask": dict(enumerate(self.tracks.split(1))),
            "obj_id_to_score": dict(enumerate(self.scores.tolist())),
            "obj_id_to_tracker_score": dict(enumerate(self.scores.tolist())),
            "suppressed_obj_ids": set(),
        }

    def reset(self) -> None:
        self.suppressed.copy_(self.tracks)

    def results(self) -> dict[str, tuple[Tensor, ...]]:
        self.reset()
        found = {name: step() for name, step in self.steps().items()}
        self.suppressed = self.tracks.clone()  # so that no later call writes into a result
        return found

    def steps(self) -> dict[str, Call]:
        """Each returns its results as a tuple of tensors."""
        return {
            "iou": lambda: (modeling.mask_iou(*self.inside),),
            "occlusion": self._suppress_occluded,
            "nms": lambda: (modeling.nms_masks(self.scores, self.detections, 0.5, 0.1),),
            "holes": lambda: (modeling.fill_holes_in_mask_scores(self.tracks[:, None], 16),),
            "shrinkage": self._suppress_shrunken,
            "upsampled shrinkage": self._upsample_and_suppress_shrunken,
            "outputs": self._render,
        }

    def totals(self) -> dict[str, Call]:
        """Six steps in a row, as transformers has them, and with Meta's form of the fifth."""

        def all_but(left_out: str) -> None:
            for name, step in steps.items():
                if name != left_out:
                    step()

        steps = self.steps()
        return {"all": partial(all_but, "upsampled shrinkage"), "all, upsampled": partial(all_but, "shrinkage")}

    def _suppress_occluded(self) -> tuple[Tensor, ...]:
        metadata: dict[str, Any] = {}
        suppress = self.model._suppress_overlapping_based_on_recent_occlusion
        masks = suppress(self.session, FRAME, self.suppressed, metadata, set())
        return masks, *metadata["obj_id_to_last_occluded"].values()

    def _suppress_shrunken(self) -> tuple[Tensor]:
        prompts = list(self.session.obj_id_to_prompt_id.values())
        return (self.model._suppress_object_pw_area_shrinkage(self.tracks[:, None], prompts),)

    def _upsample_and_suppress_shrunken(self) -> tuple[Tensor]:
        """Meta's form of the step. Without prompts, transformers' method does what Meta's does."""
        if "_suppress_object_pw_area_shrinkage" in vars(self.model):
            return (upsample_and_suppress(self.tracks),)
        upsampled = torch.nn.functional.interpolate(self.tracks[:, None], upsampled_size(self.tracks), mode="bilinear")
        return (self.model._suppress_object_pw_area_shrinkage(upsampled),)

    def _render(self) -> tuple[Tensor, ...]:
        shown = self.processor.postprocess_outputs(self.session, self.outputs)
        return tuple(shown[name] for name in ("object_ids", "scores", "boxes", "masks"))
