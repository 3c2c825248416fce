"""Looks for cliffs in hyena_conv: GPU time by the inputs' layout, and by their length between powers of two."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

import shapejit
from benchmark import inputs, oracles
from benchmark.report.cliffs import MOST_RATIO
from benchmark.results import Row
from benchmark.sections import Job, Request
from benchmark.timing import Arguments, Replay, gpu_time

TOLERANCE = 2.6e-3
SAMPLES = 1 << 25  # of all channels together, at a power of two
GROUP_DIM = 16  # of filters that are shorter than the sequence
MOST_CHANNELS = 8192  # shorter sequences fill the GPU with batch rows
POWERS = range(2, 18)


def _noise(*sizes: int) -> Tensor:
    return torch.randn(sizes, device=inputs.DEVICE, dtype=torch.bfloat16)


# Each gives x1, x2 and v, from the batch rows, the channels and the length.
LAYOUTS: dict[str, Callable[[int, int, int], tuple[Tensor, ...]]] = {
    "contiguous": lambda b, d, n: _noise(3, b, d, n).unbind(),
    "channels last": lambda b, d, n: _noise(3, b, n, d).mT.unbind(),
    "thirds of a projection": lambda b, d, n: _noise(b, n, 3 * d).mT.chunk(3, 1),
    "only the gate channels last": lambda b, d, n: (_noise(b, n, d).mT, *_noise(2, b, d, n)),
    "rows off alignment": lambda b, d, n: _noise(3, b, d, n + 1)[..., 1:].unbind(),
}


class Case(NamedTuple):
    layout: str
    channels: int
    length: int
    taps: int | None  # or else as many as samples, for each channel
    batch: int = 1

    def make(self) -> Arguments:
        taps, group_dim = (self.taps, GROUP_DIM) if self.taps else (self.length, 1)
        h = inputs.noise((self.channels // group_dim, taps), torch.bfloat16 if self.taps else torch.float32)
        signals = LAYOUTS[self.layout](self.batch, self.channels, self.length)
        return *signals, h, inputs.noise((self.channels,)), len(h), group_dim

    def check(self, got: Tensor, arguments: Arguments) -> None:
        """On the last channels, since the oracle is slow."""
        x1, x2, v, h, bias, _, group_dim = arguments
        x1, x2, v = (each[:, -GROUP_DIM:] for each in (x1, x2, v))
        expected = oracles.hyena_conv(x1, x2, v, h[-GROUP_DIM // group_dim :], bias[-GROUP_DIM:], 0, group_dim)
        oracles.verify(got[..., -GROUP_DIM:], expected, TOLERANCE)

    def microseconds(self) -> float:
        arguments = self.make()
        replay = Replay(shapejit.hyena_conv, [arguments], 4)
        time = gpu_time(replay, rounds=3)
        self.check(replay.outputs[0], arguments)
        return time


def by_layout(taps: int | None) -> list[Case]:
    return [Case(layout, 4096, 8192, taps) for layout in LAYOUTS]


def by_length(taps: int | None) -> Iterator[Case]:
    """Each side of every step in the cost, and then the power of two."""
    for power in (1 << bits for bits in POWERS):
        rows = SAMPLES // (2 * power)
        channels = min(rows, MOST_CHANNELS)
        steps = power + 1, power * 9 // 8 + 1, power * 5 // 4, power * 5 // 4 + 1, power * 13 // 8
        for length in sorted({*steps, 2 * power - 1, 2 * power}):
            yield Case("contiguous", channels, length, taps, rows // channels)


def prepare(request: Request) -> dict[str, Job]:
    rows = {f"layouts/{taps or 'all'}": (layouts, by_layout(taps)) for taps in (7, 128, 512, None)}
    rows |= {f"lengths/{taps or 'all'}": (lengths, list(by_length(taps))) for taps in (7, 128, None)}
    wanted = {name: row for name, row in rows.items() if request.wants(name)}
    for _, cases in wanted.values():
        for case in cases:
            with suppress(Exception):  # what fails here fails again in its row, which reports it
                shapejit.hyena_conv(*case._replace(channels=GROUP_DIM, batch=1).make())
    return {name: partial(measure, cases) for name, (measure, cases) in wanted.items()}


def layouts(cases: list[Case]) -> Row:
    times = {case.layout: case.microseconds() for case in cases}
    ratios = {layout: time / times["contiguous"] for layout, time in times.items()}
    return {"us": times} | verdict(cases[0], ratios, "the contiguous time")


def lengths(cases: list[Case]) -> Row:
    per_sample = {case.length: case.microseconds() / case.length for case in cases}
    ratios = {str(length): time / per_sample[1 << (length - 1).bit_length()] for length, time in per_sample.items()}
    return verdict(cases[0], ratios, "the next power of two's time per sample")


def verdict(case: Case, ratios: dict[str, float], reference: str) -> Row:
    row: Row = {"title": f"{case.taps} taps" if case.taps else "As many taps as samples", "ratios": ratios}
    if slow := [name for name, ratio in ratios.items() if ratio > MOST_RATIO]:
        row["missed"] = f"over {MOST_RATIO} of {reference}: {', '.join(slow)}"
    return row
