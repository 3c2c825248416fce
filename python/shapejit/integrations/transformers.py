"""Makes transformers' Qwen2-VL, Qwen2.5-VL and Qwen3-VL compute their position ids with `shapejit.rope_index`."""

from __future__ import annotations

import inspect
import re

import transformers
from torch.nn import Module

from shapejit import ArgumentError, Error
from shapejit._errors import a_type
from shapejit.integrations._devices import probing_device
from shapejit.integrations._eager_op import PARAMETERS, TOKEN_TYPES
from shapejit.integrations._probes import mismatch
from shapejit.integrations._stand_in import StandIn

__all__ = ["patch", "unpatch"]

_METHOD = "get_rope_index"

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


def patch(model: Module) -> str:
    """Replace `get_rope_index` in this one model, and return the name of the convention that it follows.

    The convention is the one that answers a few probes as the model's own method does. If none does, this raises
    `shapejit.Error` with the differences, and leaves the model as it was. Calls that `rope_index` cannot serve, such as
    those without ids or with CPU tensors, still go to the original. Patching again reads the configuration anew.
    """
    owner = _owner(model)
    original, shadows = getattr(owner, _METHOD), _METHOD in vars(owner)
    if isinstance(original, StandIn):
        shadows, original = original.shadows, original.__wrapped__
    refusal = f"patch: {type(owner).__name__}.{_METHOD} of transformers {transformers.__version__}"

    parameters = inspect.signature(original).parameters
    unknown = [name for name, each in parameters.items() if name not in PARAMETERS and each.kind != each.VAR_KEYWORD]
    if unknown or "input_ids" not in parameters:
        raise Error(f"{refusal} takes ({', '.join(parameters)}), but rope_index knows {', '.join(sorted(PARAMETERS))}")

    device = probing_device(owner, "rope_index")
    reasons = []
    for convention in _candidates(_model_type(owner), typed=TOKEN_TYPES in parameters):
        try:
            stand_in = StandIn(original, owner.config, convention, shadows=shadows)
        except AttributeError as error:
            raise Error(f"{refusal} has a configuration without a setting that rope_index needs: {error}") from None
        reason = mismatch(stand_in, device)
        if reason is None:
            setattr(owner, _METHOD, stand_in)
            return convention
        reasons.append(f"\n  {convention}: {reason}")
    raise Error(
        f"{refusal} follows none of rope_index's conventions; leave the model unpatched, or install a release that "
        f"one of them follows, such as 4.57, 5.17 or 5.27{''.join(reasons)}"
    )


def unpatch(model: Module) -> None:
    """Give the model its own `get_rope_index` back. A model that is not patched stays as it is."""
    owner = _owner(model)
    stand_in = vars(owner).get(_METHOD)
    if not isinstance(stand_in, StandIn):
        return
    if stand_in.shadows:
        setattr(owner, _METHOD, stand_in.__wrapped__)
    else:
        delattr(owner, _METHOD)


def _model_type(module: Module) -> str:
    # From the class, since some releases forward an instance's attributes to its text configuration.
    return getattr(type(getattr(module, "config", None)), "model_type", "")


def _owner(model: Module) -> Module:
    """The module whose class defines the method: the outer model in early releases, and the inner one since."""
    if not isinstance(model, Module):
        raise ArgumentError(f"model is {a_type(model)}, but must be a torch.nn.Module")
    owners = [each for each in model.modules() if hasattr(type(each), _METHOD) and _model_type(each) in _CONVENTIONS]
    if len(owners) != 1:
        raise ArgumentError(
            f"model must hold one Qwen2-VL, Qwen2.5-VL or Qwen3-VL with a {_METHOD}, but this "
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
