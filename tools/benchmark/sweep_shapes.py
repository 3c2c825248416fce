"""Seeded shapes of odd sizes, other types and sliced views. The order of the draws defines them."""

import math
import random
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from benchmark import baselines, inputs
from benchmark.inputs import DEVICE, TYPE_NAMES, noise
from benchmark.timing import Arguments, Function

TYPES = [torch.float32, torch.bfloat16, torch.float16]
SHAPES, ROPE_SHAPES = 240, 40


class Case(NamedTuple):
    op: str
    title: str
    make: Callable[[], Arguments]
    baselines: list[Function]  # the fastest counts


def cases_of(seed: int) -> list[Case]:
    draw = random.Random(seed)
    kinds = [linear_case, convolution_case, linear_case, masks_case, linear_case, convolution_case]
    cases = [kinds[number % len(kinds)](draw) for number in range(SHAPES)]
    return cases + [rope_case(draw) for _ in range(ROPE_SHAPES)]


def size(draw: random.Random, least: int, most: int) -> int:
    """Even on a logarithmic scale. Half are multiples of 8, as most models' sizes are."""
    value = round(math.exp(draw.uniform(math.log(least), math.log(most))))
    return value // 8 * 8 if value > 8 and draw.random() < 0.5 else value


def any_view(draw: random.Random) -> str:
    return draw.choice(["whole"] * 5 + ["padded", "shifted", "stepped"])


def linear_case(draw: random.Random) -> Case:
    r, b, dtype = draw.choice([1, 2, 3, 4, 8]), size(draw, 1, 4096), draw.choice(TYPES)
    h, k = size(draw, 16, 8192 // r), size(draw, 16, 8192)
    x_view, weight_view = any_view(draw), draw.choice(["whole", "whole", any_view(draw)])

    def make() -> Arguments:
        return noise((r, b, h), dtype, x_view), noise((k, r * h), dtype, weight_view, h**-0.5), noise((k,), dtype)

    title = f"R={r} B={b} H={h} K={k} {TYPE_NAMES[dtype]}, x {x_view}, weight {weight_view}"
    return Case("gather_linear", title, make, [baselines.gather_linear])


def masks_case(draw: random.Random) -> Case:
    count, height, width = size(draw, 1, 1024), size(draw, 8, 400), size(draw, 8, 400)
    dtype, view, others = draw.choice(TYPES), any_view(draw), size(draw, 1, 512)
    title = f"N={count} H={height} W={width} {TYPE_NAMES[dtype]}, {view}"

    def stack(masks: int) -> Tensor:
        return noise((masks, height, width), dtype, view).add_(torch.rand(masks, 1, 1, device=DEVICE) * 4 - 2)

    if draw.random() < 0.3:
        return Case("mask_iou", f"M={others} {title}", lambda: (stack(count), stack(others)), [baselines.mask_iou])
    return Case("suppress_masks", title, lambda: inputs.scene(stack(count)), [baselines.suppress_masks])


def convolution_case(draw: random.Random) -> Case:
    taps, group_dim = size(draw, 2, 4096), draw.choice([1, 1, 2, 16])
    batch, groups, length = size(draw, 1, 4096), size(draw, 1, 2048 // group_dim), size(draw, max(taps, 16), 65536)
    while batch * groups * group_dim * length > 2**25:
        batch, groups = (batch // 2, groups) if batch > groups else (batch, groups // 2)
    channels, dtype, view = groups * group_dim, draw.choice(TYPES), any_view(draw)

    def make() -> Arguments:
        signals = (noise((batch, channels, length), dtype, view) for _ in range(3))
        return *signals, noise((groups, taps), dtype, scale=taps**-0.5), noise((channels,), dtype), groups, group_dim

    title = f"B={batch} D={channels} G={groups} L={length} K={taps} {TYPE_NAMES[dtype]}, {view}"
    forms: list[Function] = [baselines.hyena_by_transforms, *([baselines.hyena_directly] if taps <= 256 else [])]
    return Case("hyena_conv", title, make, forms)


def rope_case(draw: random.Random) -> Case:
    batch, length = size(draw, 1, 4096), size(draw, 32, 131072)
    while batch * length > 2**22:
        batch //= 2
    images, videos = draw.choice([(0, 0), (1, 0), (1, 0), (3, 0), (0, 1), (0, 2), (1, 1), (2, 1)])
    dtype, view = draw.choice([torch.int64, torch.int64, torch.int32]), any_view(draw)
    mask_type = draw.choice([torch.int64, torch.int64, torch.bool, None])
    most_text = 4
    room = length // max(images + videos, 1) - most_text - 2  # for a block's own tokens

    def grid(most_frames: int) -> inputs.Grid:
        height = size(draw, 1, min(room, 64))
        width = size(draw, 1, min(room // height, 64))
        return size(draw, 1, min(room // (height * width), most_frames)), height * inputs.MERGE, width * inputs.MERGE

    grids = [grid(1) for _ in range(images)], [grid(512) for _ in range(videos)]

    def make() -> Arguments:
        ids, image_grids, video_grids, seconds, mask, *settings = inputs.prompts(batch, length, *grids, most_text)
        ids = inputs.empty(ids.shape, dtype, view).copy_(ids)
        mask = None if mask_type is None else inputs.empty(mask.shape, mask_type, view).copy_(mask)
        return ids, image_grids, video_grids, seconds, mask, *settings

    title = f"B={batch} S={length} images={batch * images} videos={batch * videos} {TYPE_NAMES[dtype]}"
    title += f", mask {TYPE_NAMES[mask_type] if mask_type else 'none'}, {view}"
    return Case("rope_index", title, make, [baselines.rope_index])
