"""The public functions as a tracer sees them: each chooses a custom op, and gives it the types of its schema."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

import shapejit.ops
from shapejit import _fakes
from shapejit._arguments import comparable, frames, logits, real, whole, wrong_counts
from shapejit._errors import ArgumentError
from shapejit._gradients import needs_gradient
from shapejit._group import Group, groups_by_id
from shapejit._group_names import check_group

if TYPE_CHECKING:
    from torch.distributed import ProcessGroup

ops = torch.ops.shapejit


def gather_linear(x: Tensor, weight: Tensor, bias: Tensor | None, group: Any, out: Tensor | None) -> Tensor:
    op, name = "gather_linear", None
    try:
        name = _name_of(group)
        _check_tensors(op, {"weight": weight}, {"bias": bias, "out": out})
        needs_gradient(op, out, x=x, weight=weight, bias=bias)
        if name is not None and out is not None:
            _check_out(op, out, _fakes.gather_linear(x, weight))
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
        name = _name_of(group)
        _check_tensors(op, {"x2": x2, "v": v, "h": h}, {"bias": bias, "out": out})
        counts = whole(op, "num_groups", num_groups), whole(op, "group_dim", group_dim)
        needs_gradient(op, out, x1=x1, x2=x2, v=v, h=h, bias=bias)
        if name is not None and out is not None:
            _check_out(op, out, _fakes.hyena_conv(x1))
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
        name = _name_of(group)
        counts = _counts(op, given_counts)
        _check_tensors(op, {}, {"scores": scores})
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
        name = _name_of(group)
        counts = _counts(op, given_counts)
        _check_tensors(op, {"last_occluded": last_occluded}, {"scores": scores, "out": out})
        threshold = real(op, "iou_threshold", iou_threshold)
        needs_gradient(op, out, masks=masks, scores=scores)
        if name is not None and out is not None:
            _check_out(op, out, _fakes.gather_masks(masks, scores, counts)[0])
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
        _check_tensors("mask_iou", {"b": b}, {})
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
        _check_tensors(op, {}, {"attention_mask": attention_mask, "token_types": token_types})
        tables = (
            _grids("image_grid_thw", image_grid_thw),
            _grids("video_grid_thw", video_grid_thw),
            _seconds(second_per_grid_ts),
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


def _name_of(group: Any) -> str | None:
    if group is None:
        return None
    check_group(group)
    name: str = _name_at(id(group)) if isinstance(group, Group) else _name_of_process_group(group)
    return name


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _name_of_process_group(group: ProcessGroup) -> str:
    return shapejit.ops.group_name(group)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _name_at(address: int) -> str:
    """Dynamo runs this for real, but passes only constants, which a Group is not and its id() is.

    The caller holds the group meanwhile, and taking the id() makes Dynamo guard on the group's identity.
    """
    return shapejit.ops.group_name(groups_by_id[address])


def _check_tensors(op: str, required: dict[str, object], optional: dict[str, object]) -> None:
    for name, value in (*required.items(), *optional.items()):
        if not isinstance(value, Tensor) and (value is not None or name in required):
            raise ArgumentError(f"{op}: {name} is a {type(value).__name__}, but must be a torch.Tensor")


def _check_out(op: str, out: Tensor, result: Tensor) -> None:
    """A copy would convert and broadcast where the operator refuses."""
    if out.shape != result.shape or out.dtype != result.dtype or out.device != result.device:
        raise ArgumentError(f"{op}: out is {_described(out)}, but must be {_described(result)}")


def _described(tensor: Tensor) -> str:
    return f"{[int(size) for size in tensor.shape]} of {tensor.dtype} on {tensor.device}"


def _deliver(result: Tensor, out: Tensor | None) -> Tensor:
    """PyTorch cannot order an op that writes to an argument, so a collective's result is copied."""
    return result if out is None else out.copy_(result)


def _counts(op: str, given: Any) -> list[int] | None:
    """Keeps symbolic numbers so, where operator.index would fix them."""
    if given is None:
        return None
    listed = given.tolist() if isinstance(given, Tensor) else given
    if not isinstance(listed, (list, tuple)) or not all(isinstance(count, (int, torch.SymInt)) for count in listed):
        raise wrong_counts(op, given)
    return list(listed)


def _grids(name: str, given: Any) -> Tensor | None:
    if not isinstance(given, (list, tuple)):
        return _array(name, given)
    if len(given) == 0:
        return torch.empty((0, 3), dtype=torch.int64, device="cpu")
    if not all(isinstance(row, (list, tuple, Tensor)) and len(row) == 3 for row in given):
        raise ArgumentError(f"rope_index: {name} needs [t, h, w] for each grid")
    return torch.stack(list(given)) if isinstance(given[0], Tensor) else torch.tensor(given, device="cpu")


def _seconds(given: Any) -> Tensor | None:
    if not isinstance(given, (list, tuple)):
        return _array("second_per_grid_ts", given)
    if len(given) > 0 and isinstance(given[0], Tensor):
        return torch.stack(list(given))
    return torch.tensor(given, dtype=torch.float64, device="cpu")


def _array(name: str, given: Any) -> Tensor | None:
    if given is None or isinstance(given, Tensor):
        return given
    if type(given).__name__ != "ndarray":
        raise ArgumentError(f"rope_index: {name} is a {type(given).__name__}, but must be a tensor or a list")
    return torch.as_tensor(given, device="cpu")
