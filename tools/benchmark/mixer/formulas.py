"""The mixer by the methods that vortex uses, written for torch.compile.

Like vortex's, a result is a view with its channels first in memory, so no baseline pays for transposing it back.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import pad

from benchmark.mixer.work import Arguments, for_channels

MOST_DIRECT_TAPS = 127


def _directly(signal: Tensor, newest_last: Tensor) -> Tensor:
    """As a sum of shifted copies, which the compiler fuses with its neighbours, where it would leave conv1d apart."""
    length, count = signal.shape[2], newest_last.shape[1]
    padded = pad(signal.float(), (count - 1, 0))
    terms = [padded[..., at : at + length] * newest_last[:, at, None] for at in range(count)]
    return sum(terms[1:], terms[0])


def _by_transforms(signal: Tensor, taps: Tensor) -> Tensor:
    length = signal.shape[2]
    size = 1 << (2 * length - 1).bit_length()
    y: Tensor = torch.fft.irfft(torch.fft.rfft(signal.float(), size) * torch.fft.rfft(taps.float(), size), size)
    return y[..., :length]


def featurized(z: Tensor, featurizer: Tensor) -> tuple[Tensor, Tensor]:
    """The gate and the filter's input, each [B, D, L]."""
    gate, key, value = (_directly(z[..., at::3].mT, featurizer[at::3]) for at in range(3))
    return gate.to(z.dtype).contiguous(), (key * value).to(z.dtype).contiguous()


def gated(gate: Tensor, y: Tensor, u: Tensor, skip: Tensor) -> Tensor:
    return (gate * (y.float() + skip.float()[:, None] * u)).to(gate.dtype).mT


def expanded(log_poles: Tensor, residues: Tensor, length: int) -> Tensor:
    lags = torch.arange(length, device=log_poles.device)
    taps = residues[:, :1] * (log_poles[:, :1] * lags).exp()
    for mode in range(1, log_poles.shape[1]):
        taps = taps + residues[:, mode, None] * (log_poles[:, mode, None] * lags).exp()
    return taps


def prefill(given: Arguments) -> Tensor:
    gate, u = featurized(given.z, given.featurizer)
    _, channels, length = u.shape
    if given.taps is None:
        assert given.log_poles is not None
        assert given.residues is not None
        y = _by_transforms(u, expanded(given.log_poles, given.residues, length))
    elif given.taps.shape[1] > MOST_DIRECT_TAPS:
        y = _by_transforms(u, for_channels(given.taps[:, :length], channels))
    else:
        y = _directly(u, for_channels(given.taps, channels).flip(1))
    return gated(gate, y, u, given.skip)


def _advanced(state: Tensor, newest: Tensor, newest_last: Tensor) -> Tensor:
    window = torch.cat([state.float(), newest.float()[..., None]], 2)
    state.copy_(window[..., 1:])
    return (window * newest_last).sum(2)


def step(given: Arguments) -> Tensor:
    assert given.recent is not None
    assert given.inner is not None
    features = _advanced(given.recent, given.z[:, 0], given.featurizer)
    gate, u = features[:, 0::3], features[:, 1::3] * features[:, 2::3]
    if given.taps is None:
        assert given.log_poles is not None
        assert given.residues is not None
        given.inner.mul_(given.log_poles.exp()).add_(u[..., None])
        y = (given.inner * given.residues).sum(2)
    else:
        y = _advanced(given.inner, u, for_channels(given.taps, u.shape[1]).flip(1))
    return (gate * (y + given.skip * u)).to(given.z.dtype)[:, None]


def formula_for(given: Arguments) -> Callable[[Arguments], Tensor]:
    return prefill if given.recent is None else step
