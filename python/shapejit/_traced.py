"""The public functions as a tracer sees them: each chooses a custom op, and gives it the types of its schema."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

import shapejit.ops  # noqa: F401  (registers the ops)
from shapejit import _fakes
from shapejit._arguments import comparable, frames, logits, real, whole
from shapejit._errors import ArgumentError
from shapejit._gradients import needs_gradient
from shapejit._group_names import traced_name
from shapejit._traced_arguments import check_out, check_tensors, grids_tensor, seconds_tensor, symbolic_counts

ops = torch.ops.shapejit


def gather_linear(x: Tensor, weight: Tensor, bias: Tensor | None, group: Any, out: Tensor | None) -> Tensor:
    op, name = "gather_linear", None
    try:
        name = traced_name(group)
        check_tensors(op, {"weight": weight}, {"bias": bias, "out": out})
        needs_gradient(op, out, x=x, weight=weight, bias=bias)
        if name is not None and out is not None:
            check_out(op, out, _fakes.gather_linear(x, weight))
    except ArgumentError as error:
        ops._refuse(x, error.args[0], name)
        return _fakes.gather_linear(x, weight)

    if name is not None:
        return _deliver(ops.gather_linear_across(x, weight, bias, name), out)
    if out is not None:
        ops.gather_linear_into(x, weight, bias, out)
        return out
    result: Tensor = ops.gather_linear(x, weight, bias)
    return result


def hyena_conv(
    tensors: tuple[Tensor, Tensor, Tensor, Tensor, Tensor | None],
    num_groups: int,
    group_dim: int,
    flags: tuple[bool, bool, bool],
    group: Any,
    out: Tensor | None,
) -> Tensor:
    op, name = "hyena_conv", None
    x1, x2, v, h, bias = tensors
    try:
        name = traced_name(group)
        check_tensors(op, {"x2": x2, "v": v, "h": h}, {"bias": bias, "out": out})
        counts = whole(op, "num_groups", num_groups), whole(op, "group_dim", group_dim)
        needs_gradient(op, out, x1=x1, x2=x2, v=v, h=h, bias=bias)
        if name is not None and out is not None:
            check_out(op, out, _fakes.hyena_conv(x1))
    except ArgumentError as error:
        ops._refuse(x1, error.args[0], name)
        return _fakes.hyena_conv(x1)

    values = *tensors, *counts, *[bool(flag) for flag in flags]
    if name is not None:
        return _deliver(ops.hyena_conv_across(*values, name), out)
    if out is not None:
        ops.hyena_conv_into(*values, out)
        return out
    result: Tensor = ops.hyena_conv(*values)
    return result


def gather_masks(masks: Tensor, scores: Tensor | None, given_counts: Any, group: Any) -> tuple[Tensor, Tensor | None]:
    op, name, counts = "gather_masks", None, None
    try:
        name = traced_name(group)
        counts = symbolic_counts(op, given_counts)
        check_tensors(op, {}, {"scores": scores})
        needs_gradient(op, masks=masks, scores=scores)
    except ArgumentError as error:
        ops._refuse(masks, error.args[0], name)
        results = _fakes.gather_masks(masks, scores, counts)
    else:
        values = logits(masks), logits(scores), counts
        results = ops.gather_masks(*values) if name is None else ops.gather_masks_across(*values, name)
    return results[0], None if scores is None else results[1]


def suppress_masks(
    masks: Tensor,
    scores: Tensor | None,
    given_counts: Any,
    last_occluded: Tensor,
    iou_threshold: float,
    reverse: bool,
    group: Any,
    out: Tensor | None,
    return_areas: bool,
) -> tuple[Any, ...]:
    op, name, counts = "suppress_masks", None, None
    with_areas = bool(return_areas)
    results: tuple[Tensor, ...]
    try:
        name = traced_name(group)
        counts = symbolic_counts(op, given_counts)
        check_tensors(op, {"last_occluded": last_occluded}, {"scores": scores, "out": out})
        threshold = real(op, "iou_threshold", iou_threshold)
        needs_gradient(op, out, masks=masks, scores=scores)
        if name is not None and out is not None:
            check_out(op, out, _fakes.gather_masks(masks, scores, counts)[0])
    except ArgumentError as error:
        ops._refuse(masks, error.args[0], name)
        results = _fakes.suppress_masks(masks, scores, counts, last_occluded, iou_threshold, reverse, with_areas)
    else:
        values = logits(masks), logits(scores), counts, frames(last_occluded), threshold, bool(reverse), with_areas
        if name is not None:
            results = ops.suppress_masks_across(*values, name)
            results = _deliver(results[0], out), *results[1:]
        elif out is not None:
            results = out, *ops.suppress_masks_into(*values, out)
        else:
            results = ops.suppress_masks(*values)
    return results[0], None if scores is None else results[1], *results[2 : 4 if with_areas else 3]


def mask_iou(a: Tensor, b: Tensor) -> Tensor:
    try:
        check_tensors("mask_iou", {"b": b}, {})
    except ArgumentError as error:
        ops._refuse(a, error.args[0], None)
        return _fakes.mask_iou(a, b)
    result: Tensor = ops.mask_iou(comparable(a), comparable(b))
    return result


def rope_index(
    input_ids: Tensor,
    image_grid_thw: Any,
    video_grid_thw: Any,
    second_per_grid_ts: Any,
    attention_mask: Tensor | None,
    spatial_merge_size: int,
    image_token_id: int,
    video_token_id: int,
    vision_start_token_id: int,
    tokens_per_second: float,
    convention: str,
    token_types: Tensor | None,
    check: bool,
) -> tuple[Tensor, Tensor]:
    op = "rope_index"
    try:
        check_tensors(op, {}, {"attention_mask": attention_mask, "token_types": token_types})
        tables = (
            grids_tensor("image_grid_thw", image_grid_thw),
            grids_tensor("video_grid_thw", video_grid_thw),
            seconds_tensor(second_per_grid_ts),
        )
        settings = (
            whole(op, "spatial_merge_size", spatial_merge_size),
            whole(op, "image_token_id", image_token_id),
            whole(op, "video_token_id", video_token_id),
            whole(op, "vision_start_token_id", vision_start_token_id),
            real(op, "tokens_per_second", tokens_per_second),
        )
        if not isinstance(convention, str):
            raise ArgumentError(f"{op}: convention is {convention!r}, but must be a preset's name")
    except ArgumentError as error:
        ops._refuse(input_ids, error.args[0], None)
        return _fakes.rope_index(input_ids)

    values = input_ids, *tables, attention_mask, *settings, convention, token_types
    on_host = any(table is not None and table.device != input_ids.device for table in tables)
    positions, deltas = ops.rope_index(*values, check) if check or on_host else ops.rope_index_capturable(*values)
    return positions, deltas


def _deliver(result: Tensor, out: Tensor | None) -> Tensor:
    """PyTorch cannot order an op that writes to an argument, so a collective's result is copied."""
    return result if out is None else out.copy_(result)
