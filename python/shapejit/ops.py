"""Importing this registers the operators as `torch.ops.shapejit.*`. Tracing one of the public functions imports it.

`NAME` is pure. `NAME_into` fills a last argument `out` instead of returning its first result. `NAME_across` is
collective: its last argument is a `group_name`. A result that was not asked for is an empty tensor.
"""

from collections.abc import Callable
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch._library.effects import EffectType

from shapejit import _fakes, _native, _ops_autograd
from shapejit._errors import ArgumentError, Error
from shapejit._gradients import mark_written, needs_gradient
from shapejit._group_names import group_name, named_group

__all__ = ["group_name"]

_Function = Callable[..., Any]
_library = torch.library.Library("shapejit", "DEF")


def _define(schema: str, kernel: _Function, fake: _Function, *, ordered: bool = False, capturable: bool = True) -> str:
    tags = [torch.Tag.pt2_compliant_tag] + ([] if capturable else [torch.Tag.cudagraph_unsafe])
    name: str = _library.define(schema, tags=tags)
    _library.impl(name, kernel, "CompositeExplicitAutograd")
    torch.library.register_fake(f"shapejit::{name}", fake, lib=_library)
    if ordered:
        # Ops with this effect keep their order, run even if nothing reads their results, and are never recomputed.
        _library._register_effectful_op(f"shapejit::{name}", EffectType.ORDERED)
    return name


def _returns(count: int) -> str:
    return f"({', '.join(['Tensor'] * count)})"


def _differentiate(name: str, rule: _ops_autograd.Rule) -> None:
    torch.library.register_autograd(f"shapejit::{name}", rule.backward, setup_context=rule.remember, lib=_library)


def _define_collective(
    name: str, arguments: str, results: int, kernel: _Function, fake: _Function, rule: _ops_autograd.Rule
) -> None:
    def across(*values: Any) -> Any:
        return kernel(*values[:-1], group=named_group(values[-1], values[0]))

    _differentiate(_define(f"{name}({arguments}) -> {_returns(results)}", kernel, fake), rule)
    schema = f"{name}_across({arguments}, str group) -> {_returns(results)}"
    _differentiate(_define(schema, across, fake, ordered=True), rule)


def _define_into(name: str, arguments: str, results: int, kernel: _Function, fake: _Function) -> None:
    def into(*values: Any) -> Any:
        made = kernel(*values[:-1], out=values[-1])
        return made[1:] if results > 1 else None

    def fake_into(*values: Any) -> Any:
        return fake(*values)[1:] if results > 1 else None

    def refuse_gradients(keys: torch.DispatchKeySet, *values: Any) -> Any:
        needs_gradient(name, values[-1], **{str(index): value for index, value in enumerate(values)})
        mark_written(values[-1])
        with torch._C._AutoDispatchBelowAutograd():
            return op.redispatch(keys & torch._C._after_autograd_keyset, *values)

    defined = _define(f"{name}_into({arguments}, Tensor(a!) out) -> {_returns(results - 1)}", into, fake_into)
    op = getattr(torch.ops.shapejit, defined).default
    _library.impl(defined, refuse_gradients, "Autograd", with_keyset=True)


def _or_empty(result: Tensor | None, like: Tensor, dtype: torch.dtype) -> Tensor:
    return like.new_empty(0, dtype=dtype) if result is None else result


def _gather_linear(
    x: Tensor, weight: Tensor, bias: Tensor | None, *, group: _native.Group | None = None, out: Tensor | None = None
) -> Tensor:
    return _native.gather_linear(x, weight, bias, group, out)


def _gather_masks(
    masks: Tensor, scores: Tensor | None, counts: list[int] | None, *, group: _native.Group | None = None
) -> tuple[Tensor, Tensor]:
    masks, scores = _native.gather_masks(masks, scores, counts, group)
    return masks, _or_empty(scores, masks, torch.float32)


def _suppress_masks(*values: Any, group: _native.Group | None = None, out: Tensor | None = None) -> tuple[Tensor, ...]:
    masks, scores, counts, last_occluded, iou_threshold, reverse, return_areas = values
    masks, scores, suppressed, areas = _native.suppress_masks(
        masks, scores, counts, last_occluded, iou_threshold, reverse, group, out, return_areas
    )
    return masks, _or_empty(scores, masks, torch.float32), suppressed, _or_empty(areas, masks, torch.int64)


def _hyena_conv(*values: Any, group: _native.Group | None = None, out: Tensor | None = None) -> Tensor:
    x1, x2, v, h, bias, num_groups, group_dim, zigzag, flip_taps, sharded_filter = values
    return _native.hyena_conv(x1, x2, v, h, bias, num_groups, group_dim, group, zigzag, flip_taps, sharded_filter, out)


def _mask_iou(a: Tensor, b: Tensor) -> Tensor:
    return _native.mask_iou(a, b)


def _rope_index(*values: Any) -> tuple[Tensor, Tensor]:
    return _native.rope_index(*values)


def _refuse(like: Tensor, message: str, group: str | None) -> NoReturn:
    if group is not None:
        named_group(group, like).refuse()
    raise ArgumentError(message)


def _no_backward(_gradient: Tensor, _size: list[int], _dtype: torch.dtype, message: str) -> NoReturn:
    raise Error(message)


_LINEAR = "Tensor x, Tensor weight, Tensor? bias"
_define_collective("gather_linear", _LINEAR, 1, _gather_linear, _fakes.gather_linear, _ops_autograd.GATHER_LINEAR)
_define_into("gather_linear", _LINEAR, 1, _gather_linear, _fakes.gather_linear)

_GATHER = "Tensor masks, Tensor? scores, SymInt[]? num_obj_per_gpu"
_define_collective("gather_masks", _GATHER, 2, _gather_masks, _fakes.gather_masks, _ops_autograd.GATHER_MASKS)

_SUPPRESS = f"{_GATHER}, Tensor last_occluded, float iou_threshold, bool reverse, bool return_areas"
_define_collective("suppress_masks", _SUPPRESS, 4, _suppress_masks, _fakes.suppress_masks, _ops_autograd.SUPPRESS_MASKS)
_define_into("suppress_masks", _SUPPRESS, 4, _suppress_masks, _fakes.suppress_masks)

_differentiate(_define("mask_iou(Tensor a, Tensor b) -> Tensor", _mask_iou, _fakes.mask_iou), _ops_autograd.STEPWISE)

_HYENA = (
    "Tensor x1, Tensor x2, Tensor v, Tensor h, Tensor? bias, int num_groups, int group_dim, "
    "bool with_zigzag_splitting, bool flip_taps, bool sharded_filter"
)
_define_collective("hyena_conv", _HYENA, 1, _hyena_conv, _fakes.hyena_conv, _ops_autograd.HYENA_CONV)
_define_into("hyena_conv", _HYENA, 1, _hyena_conv, _fakes.hyena_conv)

# A CUDA graph would skip the wait, and keep the values that host tables had when it was captured. So only a call that
# has neither may be captured. The other is not ordered, because inductor misses the tags of an op that has an effect.
_ROPE = (
    "Tensor input_ids, Tensor? image_grid_thw, Tensor? video_grid_thw, Tensor? second_per_grid_ts, "
    "Tensor? attention_mask, int spatial_merge_size, int image_token_id, int video_token_id, "
    "int vision_start_token_id, float tokens_per_second, str convention, Tensor? token_types"
)
_differentiate(
    _define(f"rope_index({_ROPE}, bool check) -> {_returns(2)}", _rope_index, _fakes.rope_index, capturable=False),
    _ops_autograd.STEPWISE,
)
_differentiate(
    _define(
        f"rope_index_capturable({_ROPE}) -> {_returns(2)}",
        lambda *values: _rope_index(*values, False),
        _fakes.rope_index,
    ),
    _ops_autograd.STEPWISE,
)

# Errors that tracing finds are raised when the graph runs: in their place among the collectives, and as themselves.
_define("_refuse(Tensor like, str message, str? group) -> ()", _refuse, lambda *_: None, ordered=True)
_define(
    "_no_backward(Tensor gradient, SymInt[] size, ScalarType dtype, str message) -> Tensor",
    _no_backward,
    lambda gradient, size, dtype, _message: gradient.new_empty(size, dtype=dtype),
    capturable=False,
)
