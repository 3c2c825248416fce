"""The operators in PyTorch, with shapejit's arguments. None waits for the GPU, so a CUDA graph can hold each."""

import torch
from torch import Tensor
from torch.nn import functional

TOLERANCE = 2e-2  # PyTorch rounds after every step


def gather_linear(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return functional.linear(x.transpose(0, 1).flatten(1), weight, bias)


def hyena_by_transforms(
    x1: Tensor, x2: Tensor, v: Tensor, h: Tensor, bias: Tensor, groups: int, group_dim: int
) -> Tensor:
    batch, _, length = x1.shape
    size = 1 << (length + h.shape[1] - 2).bit_length()
    u = x2 * v
    spectrum = torch.fft.rfft(u.float(), size).view(batch, groups, group_dim, -1)
    spectrum = spectrum * torch.fft.rfft(h.float(), size)[:, None]
    return gated(x1, torch.fft.irfft(spectrum.flatten(1, 2), size)[..., :length], u, bias)


def hyena_directly(x1: Tensor, x2: Tensor, v: Tensor, h: Tensor, bias: Tensor, groups: int, group_dim: int) -> Tensor:
    u = x2 * v
    taps = for_each_channel(h.flip(1), group_dim)[:, None]
    y = functional.conv1d(u, taps, padding=h.shape[1] - 1, groups=groups * group_dim)
    return gated(x1, y[..., : u.shape[2]], u, bias)


def hyena_padded(x1: Tensor, x2: Tensor, v: Tensor, h: Tensor, bias: Tensor, groups: int, group_dim: int) -> Tensor:
    """Padding first costs eager PyTorch a copy, but torch.compile none."""
    u = x2 * v
    taps = for_each_channel(h.flip(1), group_dim)[:, None]
    return gated(
        x1, functional.conv1d(functional.pad(u, (h.shape[1] - 1, 0)), taps, groups=groups * group_dim), u, bias
    )


def for_each_channel(h: Tensor, group_dim: int) -> Tensor:
    return h[:, None].expand(-1, group_dim, -1).flatten(0, 1)


def gated(x1: Tensor, convolved: Tensor, u: Tensor, bias: Tensor) -> Tensor:
    return (x1 * (convolved.to(u.dtype) + u * bias.to(u.dtype)[:, None])).transpose(1, 2).contiguous()


def mask_iou(a: Tensor, b: Tensor) -> Tensor:
    """The fastest exact form that PyTorch has: products of bf16, summed in f32."""
    rows, columns = ((each if each.dtype == torch.bool else each > 0).flatten(1) for each in (a, b))
    shared = torch.mm(rows.bfloat16(), columns.bfloat16().T, out_dtype=torch.float32)
    return shared / (rows.sum(1)[:, None] + columns.sum(1) - shared).clamp(min=1)


def suppress_masks(masks: Tensor, scores: Tensor, _counts: None, last: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    inside = (masks > 0).flatten(1).bfloat16()
    shared = torch.mm(inside, inside.T, out_dtype=torch.float32)
    area = shared.diagonal()
    overlaps = shared / (area[:, None] + area - shared).clamp(min=1) >= 0.7
    suppressed = (overlaps & (last[:, None] > last) & (last > -1)).any(1)
    return torch.where(suppressed[:, None, None], -10.0, masks), scores.clone(), suppressed


def rope_index(
    ids: Tensor,
    images: Tensor | None,
    videos: Tensor | None,
    seconds: Tensor | None,
    mask: Tensor | None,
    merge: int,
    image_token: int,
    video_token: int,
    _start_token: int,
    tokens_per_second: float,
) -> tuple[Tensor, Tensor]:
    """By prefix sums over the whole batch, with no loop. Unlike shapejit, it trusts prompts to match their grids."""
    advance = torch.ones(ids.shape, dtype=torch.int64, device=ids.device) if mask is None else mask.long()
    tables = [(token, table) for token, table in ((image_token, images), (video_token, videos)) if table is not None]
    if tables:
        grids = torch.cat([table for _, table in tables])
        frames, height, width = grids[:, 0], grids[:, 1] // merge, grids[:, 2] // merge
        if seconds is None:  # there are no videos
            steps = grids.new_zeros(len(grids), dtype=torch.float32)
        else:
            steps = functional.pad(seconds, (len(grids) - len(seconds), 0))
        sizes = frames * height * width
        ends = sizes.cumsum(0)
        spans = torch.maximum(((frames - 1) * steps * tokens_per_second).long() + 1, torch.maximum(height, width))

        # Number the tokens of all blocks in the order of the grids: the images', then the videos'.
        visual = ids == tables[0][0]
        number = _running_sum(visual)
        if len(tables) == 2:
            is_video = ids == video_token
            number = torch.where(is_video, _running_sum(is_video) + ends[len(tables[0][1]) - 1], number)
            visual = visual | is_video
        block = torch.searchsorted(ends, number).clamp(max=len(grids) - 1)
        place, columns, area = number - (ends - sizes + 1)[block], width[block], (height * width)[block]
        time = (place // area * steps[block] * tokens_per_second).long()
        offsets = torch.stack([time, place % area // columns, place % columns]) * visual
        advance = torch.where(visual, (number == ends[block]) * spans[block], advance)

    after = _running_sum(advance)
    before = after - advance
    first = before[:, :1]
    positions = before - first + offsets if tables else (before - first).expand(3, -1, -1)
    positions = positions.contiguous() if mask is None else torch.where(mask.bool(), positions, 1)
    return positions, after[:, -1:] - first - ids.shape[1]


def _running_sum(values: Tensor) -> Tensor:
    """Across rows, since PyTorch scans one axis far faster than each of a few long rows."""
    return values.flatten().cumsum(0).view(values.shape)
