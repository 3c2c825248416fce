"""Makes Evo 2, as vortex runs it, compute its Hyena mixers with `shapejit.hyena_mixer`.

vortex is not imported here, since that needs flash-attn, sets up the root logger and creates a file.
"""

from __future__ import annotations

import warnings
from typing import Any

from torch.nn import Module

from shapejit import ArgumentError
from shapejit.integrations._devices import probing_device
from shapejit.integrations._models import is_a, root_of
from shapejit.integrations._vortex_forward import Forward
from shapejit.integrations._vortex_probe import kind_of, mismatch

__all__ = ["patch", "unpatch"]


def patch(model: Any) -> int:
    """Replace `forward` in the mixers of this one model, and return how many now use `hyena_mixer`.

    `model` is an `evo2.Evo2`, or a module that is or holds vortex's `HyenaCascade`. Mixers whose settings or answers to
    a probe differ from the operator's stay as they are, with one warning. Patching again reads the settings anew.
    """
    root = root_of(model, "an evo2.Evo2")
    device = probing_device(root, "hyena_mixer")
    mixers = _mixers(root)
    in_blocks = {
        child for block in root.modules() if is_a(block, "ParallelGatedConvBlock") for child in block.children()
    }

    probed: dict[object, str | None] = {}
    obstacles = {}
    for mixer in mixers:
        obstacle = _unserved_setting(mixer)
        if obstacle is None and (kind := kind_of(mixer)) not in probed:
            probed[kind] = mismatch(mixer, device)
        if obstacle := obstacle or probed[kind]:
            obstacles[mixer] = obstacle
    if obstacles:
        reasons = "; ".join(dict.fromkeys(obstacles.values()))
        warnings.warn(
            f"patch: {len(obstacles)} of {len(mixers)} mixers stay with vortex's own code, which cannot continue a "
            f"prefill: {reasons}",
            RuntimeWarning,
            2,
        )

    unpatch(root)
    warned: set[str] = set()
    for mixer in mixers:
        if mixer not in obstacles:
            mixer.forward = Forward(mixer, warned, in_block=mixer in in_blocks)
    return len(mixers) - len(obstacles)


def unpatch(model: Any) -> None:
    """Give the mixers their own `forward` back. A model that is not patched stays as it is."""
    for mixer in _mixers(root_of(model, "an evo2.Evo2")):
        if isinstance(vars(mixer).get("forward"), Forward):
            del mixer.forward


def _mixers(root: Module) -> list[Any]:
    mixers = [each for each in root.modules() if is_a(each, "HyenaCascade")]
    if not mixers:
        raise ArgumentError(
            f"model must hold vortex's HyenaCascade, as a StripedHyena does, but this {type(root).__name__} holds none"
        )
    return mixers


def _unserved_setting(mixer: Any) -> str | None:
    """No released Evo 2 has any of these."""
    if "forward" in vars(mixer) and not isinstance(mixer.forward, Forward):
        return "something else has replaced forward"
    if not mixer.config.get("interleave"):
        return "interleave is off"
    settings = ["column_split_hyena", "hyena_flip_x1x2", "use_flash_depthwise", "print_activations"]
    if not mixer.fir_inner_filter_length:
        settings.append("long_fir_threshold")
    return next((f"{name} is set" for name in settings if getattr(mixer, name, None)), None)
