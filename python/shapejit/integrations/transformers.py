"""Makes transformers' Qwen-VL models compute their position ids, and its SAM 3 its masks, with shapejit's operators."""

from __future__ import annotations

import inspect
import re
from typing import Any

import transformers
from torch.nn import Module

from shapejit import ArgumentError, Error
from shapejit._errors import a_type
from shapejit.integrations._devices import probing_device
from shapejit.integrations._eager_op import PARAMETERS, TOKEN_TYPES
from shapejit.integrations._models import is_a
from shapejit.integrations._probes import mismatch
from shapejit.integrations._replacement import original_of, restore
from shapejit.integrations._sam3 import in_transformers, patching
from shapejit.integrations._stand_in import METHOD, StandIn

__all__ = ["patch", "unpatch"]

# For each model type, its conventions and the release that each follows.
_CONVENTIONS = {
    "qwen2_vl": {"qwen2-vl": (4, 49), "qwen2-vl@5.17": (5, 17), "qwen2-vl@5.27": (5, 27)},
    "qwen2_5_vl": {
        "qwen2.5-vl": (4, 49),
        "qwen2.5-vl@4.57": (4, 57),
        "qwen2.5-vl@5.17": (5, 17),
        "qwen2.5-vl@5.21": (5, 21),
        "qwen2.5-vl@5.27": (5, 27),
    },
    "qwen3_vl": {"qwen3-vl": (4, 57), "qwen3-vl@5.17": (5, 17), "qwen3-vl@5.27": (5, 27)},
}


def patch(model: Any, processor: Any = None) -> Any:
    """Patch a Qwen2-VL, Qwen2.5-VL or Qwen3-VL; or a `Sam3VideoModel`, its processor, or both.

    For Qwen, replace `get_rope_index` in this one model, and return the name of the convention that answers a few
    probes as the model's own method does. If none does, raise `shapejit.Error` with the differences, and leave the
    model as it was. Patching again reads the configuration anew.

    For SAM 3, replace the steps of a frame that work on masks, and return their names. Steps that answer probes
    otherwise than shapejit stay as they are, with one warning. `mask_iou`, `nms_masks` and `fill_holes_in_mask_scores`
    are functions of transformers' module, so they change for every model in the process.

    Calls that the operators cannot serve, such as those with CPU tensors, still go to the original.
    """
    if parts := _parts_of_sam3(model, processor):
        return patching.patch(parts, f"transformers {transformers.__version__}")
    return _patch_qwen(_owner(model))


def unpatch(model: Any, processor: Any = None) -> None:
    """Undo `patch`. What is not patched stays as it is. SAM 3's functions come back once no model is patched."""
    if parts := _parts_of_sam3(model, processor):
        patching.unpatch(parts)
    else:
        restore(_owner(model), METHOD)


def _parts_of_sam3(model: Any, processor: Any) -> patching.Parts | None:
    if processor is None and is_a(model, "Sam3VideoProcessor"):
        return in_transformers.parts_of(None, model)
    if processor is not None and not is_a(processor, "Sam3VideoProcessor"):
        raise ArgumentError(f"processor is {a_type(processor)}, but must be a Sam3VideoProcessor or None")
    if not isinstance(model, Module):
        raise ArgumentError(f"model is {a_type(model)}, but must be a torch.nn.Module or a Sam3VideoProcessor")
    found = [each for each in model.modules() if is_a(each, "Sam3VideoModel")]
    if not found and processor is None:
        return None
    if len(found) != 1:
        raise ArgumentError(f"model must hold one Sam3VideoModel, but this {type(model).__name__} holds {len(found)}")
    return in_transformers.parts_of(found[0], processor)


def _patch_qwen(owner: Module) -> str:
    refusal = f"patch: {type(owner).__name__}.{METHOD} of transformers {transformers.__version__}"

    parameters = inspect.signature(original_of(owner, METHOD)).parameters
    unknown = [name for name, each in parameters.items() if name not in PARAMETERS and each.kind != each.VAR_KEYWORD]
    if unknown or "input_ids" not in parameters:
        raise Error(f"{refusal} takes ({', '.join(parameters)}), but rope_index knows {', '.join(sorted(PARAMETERS))}")

    device = probing_device(owner, "rope_index")
    reasons = []
    for convention in _candidates(_model_type(owner), typed=TOKEN_TYPES in parameters):
        try:
            stand_in = StandIn(owner, convention)
        except AttributeError as error:
            raise Error(f"{refusal} has a configuration without a setting that rope_index needs: {error}") from None
        reason = mismatch(stand_in, device)
        if reason is None:
            setattr(owner, METHOD, stand_in)
            return convention
        reasons.append(f"\n  {convention}: {reason}")
    raise Error(
        f"{refusal} follows none of rope_index's conventions; leave the model unpatched, or install a release that "
        f"one of them follows, such as 4.57, 5.17 or 5.27{''.join(reasons)}"
    )


def _model_type(module: Module) -> str:
    # From the class, since some releases forward an instance's attributes to its text configuration.
    return getattr(type(getattr(module, "config", None)), "model_type", "")


def _owner(model: Module) -> Module:
    """The module whose class defines the method: the outer model in early releases, and the inner one since."""
    owners = [each for each in model.modules() if hasattr(type(each), METHOD) and _model_type(each) in _CONVENTIONS]
    if len(owners) != 1:
        raise ArgumentError(
            f"model must hold one Qwen2-VL, Qwen2.5-VL or Qwen3-VL with a {METHOD}, or one Sam3VideoModel, but this "
            f"{type(model).__name__} holds {len(owners)}"
        )
    return owners[0]


def _candidates(model_type: str, *, typed: bool) -> list[str]:
    """The conventions that fit the signature. Each one tried costs a compile, so the nearest release comes first."""
    major, minor = map(int, re.findall(r"\d+", transformers.__version__)[:2])
    distances = {
        name: (abs(release[0] - major), abs(release[1] - minor))
        for name, release in _CONVENTIONS[model_type].items()
        if (release[0] >= 5) == typed
    }
    return sorted(distances, key=distances.__getitem__)
