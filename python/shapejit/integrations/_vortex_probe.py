"""Compares `hyena_mixer` with the installed vortex, on a narrow twin of a mixer.

A twin keeps the probe apart from the model's weights, which may not be loaded yet, and from its width and device.
"""

from __future__ import annotations

import copy
import warnings
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

import shapejit
from shapejit.integrations._vortex_forward import mix, stored_state

_WIDTH = 32
_STEPS = 2
_TOLERANCE = 1e-3
_TRITON_KERNELS = ("use_hcs_kernel", "use_hcm_kernel", "use_hcl_kernel")  # the same sums, but not on a CPU


def kind_of(mixer: Any) -> object:
    """Mixers of one kind have the same twin."""
    return type(mixer), id(mixer.config), mixer.fir_inner_filter_length, _shares_filters(mixer)


def _shares_filters(mixer: Any) -> bool:
    return bool(mixer.hyena_filter_groups < mixer.hidden_size)


def _twin(mixer: Any) -> Any:
    config = copy.copy(mixer.config)
    config.update(hidden_size=_WIDTH, num_filters=_WIDTH, num_attention_heads=2, use_flashfft=False)
    config.update(dict.fromkeys(_TRITON_KERNELS, False))
    twin = type(mixer)(config, 0, 2 if _shares_filters(mixer) else _WIDTH, mixer.fir_inner_filter_length).float()
    for name, parameter in twin.named_parameters():
        parameter.uniform_(-1, 0 if name == "log_poles" else 1)
    return twin


def _no_state() -> Any:
    return SimpleNamespace(fir_state_dict={}, fir_inner_state_dict={}, state_dict={})


def _by_vortex(twin: Any, z: Tensor, mask: Tensor) -> tuple[Tensor, ...]:
    """A prefill and a few steps."""
    params = _no_state()
    parts = [twin(z[:, :-_STEPS], params, mask[:, :-_STEPS])[0]]
    parts += [twin(token, params)[0] for token in z[:, -_STEPS:].split(1, 1)]
    return torch.cat(parts, 1), *stored_state(twin, params)


def _by_operator(twin: Any, z: Tensor, mask: Tensor) -> tuple[Tensor, ...]:
    """One call, so that few kernels are compiled."""
    params = _no_state()
    return mix(twin, z, params, (), mask), *stored_state(twin, params)


def _difference(theirs: tuple[Tensor, ...], ours: tuple[Tensor, ...]) -> str | None:
    for name, expected, got in zip(("result", "featurizer's state", "filter's state"), theirs, ours, strict=True):
        if expected.shape != got.shape:
            return f"on a probe, vortex's {name} is {list(expected.shape)}, not {list(got.shape)}"
        error = float((expected - got.cpu()).norm() / expected.norm().clamp(min=1e-30))
        if not error <= _TOLERANCE:
            return f"on a probe, vortex's {name} differs from hyena_mixer's by {error:.0%}"
    return None


def mismatch(mixer: Any, device: torch.device) -> str | None:
    """The first way in which mixers of this kind differ from the operator, whose kernels run on `device`."""
    with torch.device("cpu"), torch.no_grad(), torch.autocast("cpu", enabled=False), torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        mask = torch.ones(2, (mixer.fir_inner_filter_length or 0) + 16, dtype=torch.bool)
        mask[1, 4:7] = False
        z = torch.randn(*mask.shape, 3 * _WIDTH, dtype=torch.float32) * mask[..., None]
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                twin = _twin(mixer)
                theirs = _by_vortex(twin, z, mask)
        except Exception as error:
            return f"on a probe, vortex raises {error!r}"
        try:
            return _difference(theirs, _by_operator(twin.to(device), z.to(device), mask.to(device)))
        except (shapejit.ArgumentError, AttributeError) as error:
            return f"on a probe, {error}"
