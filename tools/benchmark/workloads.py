"""The shapes that the manual gives times for."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch

import shapejit
from benchmark import baselines, inputs, oracles
from benchmark.inputs import Grid
from benchmark.timing import Arguments, Function, Replay

BF16, F32 = torch.bfloat16, torch.float32
ROTATED_BYTES = 256 << 20  # several times the L2, so that large inputs come from memory
MOST_SETS = 32


class Workload(NamedTuple):
    op: str  # its name in shapejit and in oracles
    title: str
    make: Callable[[], Arguments]
    baselines: list[Function]  # the fastest counts
    tolerance: float = 0.0  # of the relative L2 error
    flops: float = 0.0  # where the tensor cores may set the floor

    @property
    def ours(self) -> Function:
        function: Function = getattr(shapejit, self.op)
        return function

    def expected(self, arguments: Arguments) -> Any:
        return getattr(oracles, self.op)(*arguments)


class Trial:
    """Enough sets of a workload's inputs to miss the L2."""

    def __init__(self, work: Workload) -> None:
        self.work, first = work, work.make()
        self.bytes = sum(each.nbytes for each in oracles.tensors(first) + oracles.tensors(work.ours(*first)))
        self.sets = [first, *(work.make() for _ in range(min(MOST_SETS - 1, ROTATED_BYTES // self.bytes)))]

    def capture(self, function: Function) -> Replay:
        return Replay(function, self.sets, {1: 8, MOST_SETS: 192}.get(len(self.sets), 32))

    def errors(self, replays: dict[str, Replay]) -> dict[str, float]:
        """Of the graphs that were timed, on inputs that they have not seen."""
        for old, new in zip(oracles.tensors(self.sets[0]), oracles.tensors(self.work.make()), strict=True):
            old.copy_(new)
        for replay in replays.values():
            replay.graph.replay()
        expected = self.work.expected(self.sets[0])
        return {name: oracles.error(replay.outputs[0], expected) for name, replay in replays.items()}

    def verdict(self, error: float) -> dict[str, str]:
        wrong = f"the result is wrong: its error is {error:.2g}, but may be {self.work.tolerance:g}"
        return {"failure": wrong} if error > self.work.tolerance else {}


def linear(r: int, b: int, h: int, k: int, dtype: torch.dtype) -> Workload:
    title, make = f"{r}, {b}, {h}, {k} in {inputs.TYPE_NAMES[dtype]}", partial(inputs.linear, r, b, h, k, dtype)
    tolerance, flops = (1e-6, 0) if dtype == F32 else (1.9e-3, 2 * b * r * h * k)
    return Workload("gather_linear", title, make, [baselines.gather_linear], tolerance, flops)


def rope(contents: str, batch: int, length: int, images: list[Grid], videos: list[Grid]) -> Workload:
    make = partial(inputs.prompts, batch, length, images, videos)
    return Workload("rope_index", f"{batch} of {length:,}, {contents}", make, [baselines.rope_index])


def masks(title: str, make: Callable[..., Arguments], *sizes: float) -> Workload:
    return Workload("suppress_masks", title, partial(make, *sizes), [baselines.suppress_masks])


def iou(rows: int, columns: int, dtype: torch.dtype, side: int = inputs.SIDE) -> Workload:
    title = f"{rows} by {columns} in {inputs.TYPE_NAMES[dtype]}"
    return Workload("mask_iou", title, partial(inputs.two_stacks, rows, columns, dtype, side), [baselines.mask_iou])


def hyena(batch: int, channels: int, length: int, groups: int, taps: int, filter_type: torch.dtype) -> Workload:
    title = f"{batch}, {channels}, {length}, {'all' if taps == length else taps}"
    make = partial(inputs.hyena, batch, channels, length, groups, taps, filter_type)
    direct: list[Function] = [baselines.hyena_directly, baselines.hyena_padded]
    return Workload("hyena_conv", title, make, direct if taps <= 16 else [baselines.hyena_by_transforms], 2.6e-3)


WORKLOADS = {
    "linear/tiny": linear(4, 12, 32, 56, F32),
    "linear/small": linear(4, 32, 128, 1024, BF16),
    "linear/decode-4": linear(3, 4, 4096, 4096, BF16),
    "linear/decode-12": linear(8, 12, 1024, 8192, BF16),
    "linear/prefill": linear(8, 2048, 1024, 4096, BF16),
    "rope/chat": rope("an image", 1, 2048, [(1, 64, 64)], []),
    "rope/train": rope("4 images and a video", 32, 8192, [(1, 32, 48)] * 4, [(8, 32, 32)]),
    "rope/video": rope("a video", 1, 131072, [], [(500, 32, 32)]),
    "masks/16": masks("16", inputs.discs, 16),
    "masks/128": masks("128", inputs.discs, 128),
    "masks/1024": masks("1,024", inputs.discs, 1024),
    "hyena/short-8k": hyena(1, 4096, 8192, 256, 7, BF16),
    "hyena/medium-8k": hyena(1, 4096, 8192, 256, 128, BF16),
    "hyena/long-batch": hyena(32, 768, 2048, 768, 2048, F32),
    "hyena/long-4k": hyena(1, 1024, 4096, 1024, 4096, BF16),
    "hyena/long-8k": hyena(1, 4096, 8192, 4096, 8192, F32),
    "hyena/long-ragged": hyena(1, 1920, 14114, 1920, 14114, F32),
    "hyena/long-128k": hyena(1, 512, 131072, 512, 131072, F32),
    "hyena/long-1m": hyena(1, 64, 1048576, 64, 1048576, F32),
}

# No pair of these masks can be dismissed early.
WORST_CASES = {
    "overlap/none": masks("1,024, none suppressed", inputs.overlapping, 1024, 0.7),
    "overlap/most": masks("1,024, most suppressed", inputs.overlapping, 1024, 2.0),
    "overlap/iou-logits": iou(200, 128, F32),
    "overlap/iou-bools": iou(200, 128, torch.bool),
}
