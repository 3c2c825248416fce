"""Random arguments for the operators."""

import os
from collections.abc import Sequence

import torch
from torch import Tensor

from benchmark.timing import Arguments

DEVICE = "cpu" if os.environ.get("SHAPEJIT_DEVICE") == "emulator" else "cuda"  # the tests use the emulator
IMAGE, VIDEO, START, END = 151655, 151656, 151652, 151653
MERGE = 2
SIDE = 288
TYPE_NAMES = {torch.float32: "f32", torch.bfloat16: "bf16", torch.float16: "f16"}
TYPE_NAMES |= {torch.int64: "i64", torch.int32: "i32", torch.bool: "bool"}

Grid = tuple[int, int, int]


def empty(sizes: Sequence[int], dtype: torch.dtype, view: str) -> Tensor:
    """A tensor of these sizes, which may be a slice of a larger one."""
    *outer, inner = sizes
    longer, part = {
        "whole": (inner, slice(None)),
        "padded": (inner + 8, slice(inner)),
        "shifted": (inner + 1, slice(1, None)),
        "stepped": (2 * inner, slice(None, None, 2)),
    }[view]
    return torch.zeros(*outer, longer, device=DEVICE, dtype=dtype)[..., part]


def noise(sizes: Sequence[int], dtype: torch.dtype = torch.float32, view: str = "whole", scale: float = 1.0) -> Tensor:
    return empty(sizes, dtype, view).normal_(0, scale)


def linear(r: int, b: int, h: int, k: int, dtype: torch.dtype) -> Arguments:
    return noise((r, b, h), dtype), noise((k, r * h), dtype, scale=(r * h) ** -0.5), noise((k,), dtype)


def hyena(batch: int, channels: int, length: int, groups: int, taps: int, filter_type: torch.dtype) -> Arguments:
    signals = (noise((batch, channels, length), torch.bfloat16) for _ in range(3))
    filters = noise((groups, taps), filter_type, scale=taps**-0.5)
    return *signals, filters, noise((channels,), filter_type), groups, channels // groups


def scene(masks: Tensor) -> Arguments:
    return masks, noise(masks.shape[:1]), None, torch.randint(-1, 50, masks.shape[:1], device=DEVICE)


def discs(count: int, side: int = SIDE) -> Arguments:
    """Every fourth object has a near twin, so some are suppressed."""
    centre, radius = torch.rand(count, 2, device=DEVICE) * side, (0.05 + 0.2 * torch.rand(count, device=DEVICE)) * side
    twins = torch.arange(1, count, 4, device=DEVICE)
    centre[twins], radius[twins] = centre[twins - 1] + 1, radius[twins - 1]
    axis = torch.arange(side, device=DEVICE)
    distance = torch.hypot(axis[:, None] - centre[:, 0, None, None], axis - centre[:, 1, None, None])
    return scene(radius[:, None, None] - distance + noise((count, side, side)))


def overlapping(count: int, mean: float, side: int = SIDE) -> Arguments:
    """Masks of one area that cover every row. Each pair's IoU is about 0.6 at a mean of 0.7, and 0.95 at 2."""
    return scene(noise((count, side, side)) + mean)


def two_stacks(rows: int, columns: int, dtype: torch.dtype, side: int = SIDE) -> Arguments:
    stacks = (noise((count, side, side)) for count in (rows, columns))
    return tuple(stack > 0 if dtype == torch.bool else stack.to(dtype) for stack in stacks)


def tokens_of(grid: Grid) -> int:
    """With the two that enclose the block."""
    return grid[0] * grid[1] * grid[2] // MERGE**2 + 2


def prompts(batch: int, length: int, images: list[Grid], videos: list[Grid], most_text: int = 60) -> Arguments:
    """Each row has these images, then these videos, each after some text. Later rows are padded on the right."""
    blocks = [(IMAGE, grid) for grid in images] + [(VIDEO, grid) for grid in videos]
    ids, place = torch.randint(150000, (batch, length), device=DEVICE), torch.arange(length, device=DEVICE)
    end = torch.zeros(batch, 1, dtype=torch.int64, device=DEVICE)
    for token, grid in blocks:
        start = end + torch.randint_like(end, most_text // 12, most_text)
        end = start + tokens_of(grid)
        ids.masked_fill_((place > start) & (place < end), token).scatter_(1, start, START).scatter_(1, end - 1, END)
    end = end.clamp(min=1)
    kept = end + (torch.rand(batch, 1, device=DEVICE) * (length - end)).long()
    kept[0] = length
    tables = (torch.tensor(each * batch, device=DEVICE) if each else None for each in (images, videos))
    seconds = torch.full((len(videos) * batch,), 1.5, device=DEVICE) if videos else None
    return ids, *tables, seconds, (place < kept).long(), MERGE, IMAGE, VIDEO, START, 2.0
