"""What each operator must compute, slowly and plainly, from its own arguments; and how far a result is from that."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor


def gather_linear(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return torch.cat(list(x.double()), dim=-1) @ weight.double().T + bias.double()


def hyena_conv(x1: Tensor, x2: Tensor, v: Tensor, h: Tensor, bias: Tensor, _groups: int, group_dim: int) -> Tensor:
    """Only `x2 * v` is rounded to the inputs' type."""
    length = x1.shape[2]
    u, taps = (x2 * v).double(), h[:, :length].double().repeat_interleave(group_dim, dim=0)
    size = 1 << (2 * length - 1).bit_length()
    y: Tensor = torch.fft.irfft(torch.fft.rfft(u, size) * torch.fft.rfft(taps, size), size)[..., :length]
    return (x1.double() * (y + u * bias.double()[:, None])).transpose(1, 2)


def mask_iou(a: Tensor, b: Tensor) -> Tensor:
    rows, columns = ((each > 0).flatten(1).double() for each in (a, b))
    shared = rows @ columns.T
    return shared.float() / (rows.sum(1)[:, None] + columns.sum(1) - shared).clamp(min=1).float()


def suppress_masks(masks: Tensor, scores: Tensor, _counts: None, last_occluded: Tensor) -> tuple[Tensor, ...]:
    mine, other = last_occluded[:, None], last_occluded[None, :]
    suppressed = ((mask_iou(masks, masks) >= 0.7) & (mine > other) & (other > -1)).any(1)
    out = masks.float().clone()
    out[suppressed] = -10
    return out, scores.float(), suppressed


def rope_index(
    input_ids: Tensor,
    images: Tensor | None,
    videos: Tensor | None,
    seconds: Tensor | None,
    mask: Tensor | None,
    merge: int,
    image_token: int,
    video_token: int,
    start_token: int,
    tokens_per_second: float,
) -> tuple[Tensor, Tensor]:
    """The convention qwen2.5-vl, for well-formed rows."""
    batch, length = input_ids.shape
    tables = {image_token: images, video_token: videos}
    grids = {token: iter(table.tolist()) for token, table in tables.items() if table is not None}
    steps = iter([] if seconds is None else seconds.tolist())
    keep = np.ones((batch, length), bool) if mask is None else mask.cpu().numpy() != 0
    positions, deltas = np.ones((3, batch, length), np.int64), np.zeros((batch, 1), np.int64)
    for row, all_ids in enumerate(input_ids.cpu().numpy()):
        ids = all_ids[keep[row]].tolist()
        out = np.empty((3, len(ids)), np.int64)
        at = position = 0
        while at < len(ids):
            if at == 0 or ids[at - 1] != start_token or ids[at] not in grids:
                out[:, at] = position
                at, position = at + 1, position + 1
                continue
            frames, height, width = next(grids[ids[at]])
            step = next(steps, 1.0) if ids[at] == video_token else 0.0
            block = np.indices((frames, height // merge, width // merge)).reshape(3, -1)
            block[0] = block[0].astype(np.float32) * np.float32(step) * np.float32(tokens_per_second)
            out[:, at : at + block.shape[1]] = block + position
            at, position = at + block.shape[1], position + int(block.max()) + 1
        positions[:, row, keep[row]] = out
        deltas[row] = position - length
    return torch.from_numpy(positions).to(input_ids.device), torch.from_numpy(deltas).to(input_ids.device)


def tensors(values: Any) -> list[Tensor]:
    return [value for value in (values if isinstance(values, tuple) else (values,)) if isinstance(value, Tensor)]


def error(got: Any, expected: Any) -> float:
    """The worst relative L2 error of the outputs: infinite for a wrong shape, a NaN, or any wrong integer."""
    if [each.shape for each in tensors(got)] != [each.shape for each in tensors(expected)]:
        return math.inf
    return max(map(_error_of_one, tensors(got), tensors(expected)))


def _error_of_one(got: Tensor, expected: Tensor) -> float:
    if not expected.is_floating_point():
        return 0.0 if torch.equal(got, expected) else math.inf
    ratio = float((got.double() - expected.double()).norm() / expected.double().norm().clamp(min=1e-30))
    return math.inf if math.isnan(ratio) else ratio


def verify(got: Any, expected: Any, tolerance: float) -> None:
    if (found := error(got, expected)) > tolerance:
        raise ValueError(f"the result is wrong: its error is {found:.2g}, but may be {tolerance:g}")
