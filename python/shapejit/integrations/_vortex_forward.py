"""What a patched mixer of vortex's calls in place of its `forward`."""

from __future__ import annotations

import warnings
from typing import Any

import torch
from torch import Tensor

import shapejit
from shapejit.integrations._devices import kernels_reach

_FFT_TAPS = 128  # from this length on vortex convolves by FFT, and holds its taps with lag 0 first


class Forward:
    """Takes the original's arguments, and hands it the calls that `hyena_mixer` would not answer alike.

    It is an object and not a closure so that a patched model can be copied and pickled. It keeps nothing of the
    parameters, which may be loaded, moved or cast at any time.
    """

    def __init__(self, mixer: Any, warned: set[str], *, in_block: bool) -> None:
        self.mixer = mixer
        self.warned = warned  # one for all the mixers of a model
        self.in_block = in_block  # which masks z before the call, as hyena_mixer does and vortex's mixer does not

    def __call__(
        self, u: Tensor, inference_params: Any = None, padding_mask: Any = None, *args: Any, **kwargs: Any
    ) -> Any:
        mask = padding_mask if type(padding_mask) is Tensor else None  # vortex ignores any other
        stored = stored_state(self.mixer, inference_params)
        cause = reason = self._obstacle(u, stored, mask)
        if cause is None:
            try:
                return mix(self.mixer, u, inference_params, stored, mask), inference_params
            except shapejit.ArgumentError as refusal:
                cause, reason = "refused", str(refusal)
        if stored and u.ndim == 3 and u.shape[1] > 1:
            raise shapejit.ArgumentError(
                f"{reason}, so hyena_mixer cannot continue this prefill, and vortex would drop all but the last of its "
                f"{u.shape[1]} tokens; change that, or pass one token at a time"
            )
        if cause not in self.warned:
            self.warned.add(cause)
            warnings.warn(f"{reason} (such calls go to vortex's own mixer)", RuntimeWarning, 2)
        return type(self.mixer).forward(self.mixer, u, inference_params, padding_mask, *args, **kwargs)

    def _obstacle(self, z: Tensor, stored: tuple[Tensor, ...], mask: Tensor | None) -> str | None:
        if not kernels_reach(z):
            return "the input is not on a GPU"
        if z.ndim != 3:
            return "the input is not [B, L, 3D]"
        if torch.is_grad_enabled() and any(each.requires_grad for each in (z, *stored, *self.mixer.parameters())):
            return "the call is outside torch.no_grad() and needs gradients"
        if any(len(each) != len(z) for each in stored):
            return "the stored state is that of another batch size"
        if mask is None:
            return None
        if not self.in_block:
            return "a mixer that was patched without its block has a padding mask"
        if mask.dtype is not torch.bool and not _only_zeros_and_ones(mask):
            return "the padding mask is not bool, and may hold weights other than 0 and 1"
        return None


def _only_zeros_and_ones(mask: Tensor) -> bool:
    if mask.is_cuda and torch.cuda.is_current_stream_capturing():
        return False  # the answer cannot be waited for
    return bool(((mask == 0) | (mask == 1)).all())


def _inner_states(mixer: Any, params: Any) -> dict[int, Tensor]:
    states: dict[int, Tensor] = params.fir_inner_state_dict if mixer.fir_inner_filter_length else params.state_dict
    return states


def stored_state(mixer: Any, params: Any) -> tuple[Tensor, ...]:
    """`(recent, inner)` from vortex's inference parameters, or nothing at the start of a sequence."""
    if params is None or mixer.layer_idx not in params.fir_state_dict:
        return ()
    return params.fir_state_dict[mixer.layer_idx], _inner_states(mixer, params)[mixer.layer_idx]


def _own_copy(stored: Tensor, length: int, dtype: torch.dtype) -> Tensor:
    """vortex never writes into a state, so callers may keep one to go back to. After a short prompt it lacks rows."""
    if stored.shape[-1] < length:
        stored = torch.nn.functional.pad(stored, (length - stored.shape[-1], 0))
    return stored.to(dtype, copy=True, memory_format=torch.contiguous_format)


def mix(mixer: Any, z: Tensor, params: Any, stored: tuple[Tensor, ...], mask: Tensor | None) -> Tensor:
    """The mixer's result by `hyena_mixer`. The new state goes into `params`, in vortex's own layout."""
    featurizer, taps = mixer.short_filter_weight.flatten(1), mixer.fir_inner_filter_length
    filter: Tensor | tuple[Tensor, Tensor]
    if taps:
        filter, inner_length, inner_type = mixer.h.flatten(1), taps - 1, z.dtype
    else:
        filter = mixer.log_poles.flatten(1).float(), mixer.residues.float()
        inner_length, inner_type = filter[0].shape[1], torch.float32

    state = None
    if stored:
        state = _own_copy(stored[0], featurizer.shape[1] - 1, z.dtype), _own_copy(stored[1], inner_length, inner_type)
    elif params is not None:
        batch, _, width = z.shape
        state = (
            z.new_zeros(batch, width, featurizer.shape[1] - 1),
            z.new_zeros(batch, width // 3, inner_length, dtype=inner_type),
        )
    y: Tensor = shapejit.hyena_mixer(
        z,
        featurizer,
        filter,
        mixer.D,
        featurizer_bias=mixer.short_filter_bias,
        flip_taps=bool(taps) and taps < _FFT_TAPS,
        mask=None if mask is None else mask.bool(),
        state=state,
    )
    if state is not None:
        params.fir_state_dict[mixer.layer_idx], _inner_states(mixer, params)[mixer.layer_idx] = state
    return y
