"""Compares a stand-in with its original, on small batches in which every rule of a convention shows."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

import shapejit
from shapejit.integrations._comparing import difference, f32_on_the_cpu
from shapejit.integrations._eager_op import SECONDS, TOKEN_TYPES, Result
from shapejit.integrations._stand_in import StandIn

_TEXT, _IMAGE, _VIDEO = range(3)  # as token types

# Each block's type, frames, and merged height and width. Videos outlast their sides and the reverse, so does an image,
# and a row ends soon after a long video, whose times then decide its delta.
_ROWS = (
    ((_IMAGE, 1, 2, 3), (_VIDEO, 7, 1, 2), (_IMAGE, 4, 3, 1), (_VIDEO, 2, 5, 2)),
    (),
    ((_VIDEO, 3, 2, 2), (_IMAGE, 1, 1, 1), (_VIDEO, 31, 1, 1)),
)
_SECONDS = (1.5, 0.4, 2.0, 1.3)


def _batch(stand_in: StandIn) -> dict[str, Tensor]:
    merge, image_token, video_token, start_token, _ = stand_in.settings
    text = (min({0, 1, 2, 3} - {image_token, video_token, start_token}), _TEXT)
    token_of = {_IMAGE: image_token, _VIDEO: video_token}
    splits_videos = stand_in.convention.startswith("qwen3-vl")
    grids: dict[int, list[tuple[int, int, int]]] = {_IMAGE: [], _VIDEO: []}
    rows = []
    for blocks in _ROWS:
        row = [text] * 3
        for kind, frames, height, width in blocks:
            grids[kind].append((frames, height * merge, width * merge))
            runs = frames if splits_videos and kind == _VIDEO else 1
            row += [(start_token, _TEXT), *[(token_of[kind], kind)] * (frames * height * width // runs), text] * runs
        rows.append([*row, (image_token, _TEXT)])  # a placeholder that belongs to no block

    length = max(map(len, rows)) + 4
    tokens, mask = torch.tensor(text).repeat(len(rows), length, 1), torch.zeros(len(rows), length, dtype=torch.int64)
    for number, row in enumerate(rows):
        # Padding on the left, inside the first block, and on the right.
        kept = [2 + at + (at > 5) for at in range(len(row))]
        tokens[number, kept], mask[number, kept] = torch.tensor(row), 1
    mask[0, 3] = 2
    return {
        "input_ids": tokens[..., 0].contiguous(),
        TOKEN_TYPES: tokens[..., 1].contiguous(),
        "image_grid_thw": torch.tensor(grids[_IMAGE]),
        "video_grid_thw": torch.tensor(grids[_VIDEO]),
        SECONDS: torch.tensor(_SECONDS, dtype=torch.float32),
        "attention_mask": mask,
    }


def _probes(stand_in: StandIn) -> dict[str, dict[str, Tensor]]:
    padded = _batch(stand_in)
    kept = padded["attention_mask"][0] != 0
    bare = {name: padded[name][:1, kept] for name in ("input_ids", TOKEN_TYPES)}
    bare |= {name: padded[name] for name in ("image_grid_thw", "video_grid_thw")}
    return {
        title: {name: value for name, value in probe.items() if name in stand_in.names}
        for title, probe in (("a padded batch", padded), ("a row without mask or seconds", bare))
    }


def _difference(theirs: Any, ours: Result) -> str | None:
    if not isinstance(theirs, tuple) or len(theirs) != 2 or not all(isinstance(each, Tensor) for each in theirs):
        return "the model does not return two tensors"
    return difference("position_ids", theirs[0], ours[0]) or difference("deltas", theirs[1], ours[1])


def mismatch(stand_in: StandIn, device: torch.device) -> str | None:
    """The first way in which the original differs from the stand-in, whose kernels run on `device`."""
    with f32_on_the_cpu():
        for title, probe in _probes(stand_in).items():
            masked = {"attention_mask": torch.ones_like(probe["input_ids"]), **probe}  # so that one kernel serves both
            try:
                ours = stand_in.compute({name: value.to(device) for name, value in masked.items()})
            except shapejit.ArgumentError as error:
                return f"on {title}, {error}"
            try:
                theirs = stand_in.__wrapped__(**probe)
            except Exception as error:
                return f"on {title}, the model raises {error!r}"
            if found := _difference(theirs, ours):
                return f"on {title}, {found}"
    return None
