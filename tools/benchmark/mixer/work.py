"""The shapes, their random arguments, and the check of a result."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

import shapejit
from benchmark import oracles
from benchmark.baselines import for_each_channel
from benchmark.inputs import DEVICE, noise

BF16 = torch.bfloat16
MODES = 16
CHECKED = 16  # channels at each end, since all of them would not fit in f64


class Arguments(NamedTuple):
    z: Tensor
    featurizer: Tensor
    taps: Tensor | None  # lag 0 first
    log_poles: Tensor | None
    residues: Tensor | None
    skip: Tensor
    recent: Tensor | None
    inner: Tensor | None


class Shape(NamedTuple):
    batch: int
    length: int  # one token comes with a state
    channels: int
    groups: int
    taps: int  # none for a modal filter

    @property
    def title(self) -> str:
        return f"{self.batch}, {self.length}, {self.channels}, {f'{self.taps} taps' if self.taps else f'{MODES} modes'}"

    @property
    def tolerance(self) -> float:
        return 4e-3 if self.length == 1 else 2.6e-3  # one token averages less

    def make(self) -> Arguments:
        batch, length, channels, groups, count = self
        taps = log_poles = residues = recent = inner = None
        if count:
            taps = noise((groups, count), BF16, scale=count**-0.5)
        else:
            log_poles = -(10 ** (-5 * torch.rand(groups, MODES, device=DEVICE)))
            residues = noise((groups, MODES)) * (-log_poles / 8).sqrt()
        if length == 1:
            recent = noise((batch, 3 * channels, 2), BF16)
            inner = noise((batch, channels, count - 1), BF16) if count else noise((batch, channels, MODES))
        z, featurizer = noise((batch, length, 3 * channels), BF16), noise((3 * channels, 3), BF16, scale=0.6)
        return Arguments(z, featurizer, taps, log_poles, residues, noise((channels,), BF16), recent, inner)


SHAPES = {
    "mixer/short": Shape(1, 8192, 4096, 256, 7),
    "mixer/medium": Shape(1, 8192, 4096, 256, 128),
    "mixer/long": Shape(1, 8192, 4096, 4096, 0),
    "mixer/long-128k": Shape(1, 131072, 4096, 4096, 0),
    "mixer/long-ragged": Shape(3, 3001, 1920, 1920, 0),
    "mixer/long-narrow": Shape(1, 131072, 512, 512, 0),
    "step/short": Shape(1, 1, 4096, 256, 7),
    "step/medium": Shape(1, 1, 4096, 256, 128),
    "step/long": Shape(1, 1, 4096, 4096, 0),
}


def ours(given: Arguments) -> Tensor:
    filter: Any = (given.log_poles, given.residues) if given.taps is None else given.taps
    state: Any = None if given.recent is None else (given.recent, given.inner)
    y: Tensor = shapejit.hyena_mixer(given.z, given.featurizer, filter, given.skip, state=state)
    return y


def bytes_of(given: Arguments) -> int:
    """Read and written. A state is both."""
    return sum(each.nbytes for each in oracles.tensors((*given, given.recent, given.inner))) + given.z.nbytes // 3


def for_channels(filters: Tensor, channels: int) -> Tensor:
    return for_each_channel(filters, channels // len(filters))


def checked(channels: int) -> Tensor:
    index = torch.arange(channels, device=DEVICE)
    return index[(index < CHECKED) | (index >= channels - CHECKED)]


def expected(given: Arguments) -> Tensor:
    """Of the checked channels, in f64. The state is only read."""
    channels, length = len(given.skip), given.z.shape[1]
    own = checked(channels)
    rows = (3 * own[:, None] + torch.arange(3, device=DEVICE)).flatten()

    def of_own(filters: Tensor | None) -> Tensor:
        assert filters is not None
        return for_channels(filters, channels)[own].double()

    def convolve(before: Tensor | None, signal: Tensor, taps: Tensor) -> Tensor:
        signal = signal if before is None else torch.cat([before.double(), signal], 2)
        size = 1 << (signal.shape[2] + taps.shape[1]).bit_length()
        y: Tensor = torch.fft.irfft(torch.fft.rfft(signal, size) * torch.fft.rfft(taps, size), size)
        return y[..., signal.shape[2] - length : signal.shape[2]]

    recent = None if given.recent is None else given.recent[:, rows]
    inner = None if given.inner is None else given.inner[:, own]
    features = convolve(recent, given.z[..., rows].mT.double(), given.featurizer[rows].double().flip(1))
    gate, u = features[:, 0::3], features[:, 1::3] * features[:, 2::3]
    if given.taps is not None:
        y = convolve(inner, u, of_own(given.taps))
    else:
        powers = (of_own(given.log_poles)[..., None] * torch.arange(length + 1, device=DEVICE)).exp()
        y = convolve(None, u, torch.einsum("dn,dnt->dt", of_own(given.residues), powers[..., :-1]))
        if inner is not None:
            y = y + torch.einsum("bdn,dnt->bdt", of_own(given.residues) * inner, powers[..., 1:])
    return (gate * (y + given.skip[own, None] * u)).mT


def error(got: Tensor, exact: Tensor) -> float:
    return oracles.error(got[..., checked(got.shape[2])], exact)
