"""GPU time of hyena_mixer, beside vortex's formulas under torch.compile, cuDNN's kernels and the hardware's floor."""

import time
from contextlib import suppress
from functools import partial

import torch

from benchmark.apart import Apart
from benchmark.mixer.contenders import Ours, baselines_of
from benchmark.mixer.work import SHAPES, Shape
from benchmark.results import Row
from benchmark.sections import Job, Request
from benchmark.sections.operators import ceilings

PREPARING, MEASURING = 0.6, 0.15  # a baseline's shares of the timeout, so that the section outlives one that hangs


def prepare(request: Request) -> dict[str, Job]:
    deadline = time.monotonic() + PREPARING * request.timeout
    shapes = {name: shape for name, shape in SHAPES.items() if request.wants(name)}
    rivals = {
        name: {label: Apart(partial(kind, shape)) for label, kind in baselines_of(shape).items()}
        for name, shape in shapes.items()
    }
    for shape in shapes.values():
        with suppress(Exception):  # what fails here fails again in its row, which reports it
            Ours(shape)
        torch.cuda.empty_cache()
    for each in rivals.values():
        for rival in each.values():
            rival.wait(deadline)
    return {name: partial(measure, shapes[name], rivals[name], MEASURING * request.timeout) for name in shapes}


def measure(shape: Shape, rivals: dict[str, Apart], seconds: float) -> Row:
    times: dict[str, float] = {}
    torch.cuda.empty_cache()
    for rival in rivals.values():
        times |= rival.result(seconds) or {}
    ours = Ours(shape)
    times |= ours()
    launch, byte, _ = ceilings()  # only now, since its matrix products can lower the clock of what follows
    row: Row = {"op": "hyena_mixer", "title": shape.title, "floor": max(launch, ours.bytes * byte), "us": times}
    if "cudnn-alone" in times:
        row["cudnn_alone_us"] = times.pop("cudnn-alone")
    if absent := {label: rival.failure for label, rival in rivals.items() if rival.failure}:
        row["absent"] = absent
    if "torch.compile" in absent:
        row["missed"] = f"torch.compile: {absent['torch.compile']}"
    return row
