"""A call as a tracer sees it: it chooses a custom op, and gives it its schema's types. torch.compile traces this."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

import shapejit._torch.custom_ops  # noqa: F401  (registers the ops)
from shapejit._errors import Refusal
from shapejit._torch.fakes import fake_outputs, is_made
from shapejit._torch.gradients import is_recorded
from shapejit._torch.group_names import size_in_name, traced_name
from shapejit._torch.traced_arguments import check_out, for_schema

if TYPE_CHECKING:
    from shapejit._operator import Operator, Values

ops = torch.ops.shapejit


def call(op: Operator, given: Values, group: Any, out: Any) -> Any:
    named = traced_name(group)
    name = None if isinstance(named, Refusal) else named
    # What has been read so far, for the sizes of the results of a call that is refused.
    read = [
        each if argument.kind == "flag" or isinstance(each, Tensor) else None
        for argument, each in zip(op.inputs, given)  # noqa: B905
    ]
    recorded = named if isinstance(named, Refusal) else _checked(op, given, name, out, read)
    if isinstance(recorded, Refusal):
        ops._refuse(given[0], recorded.message, name)
        results = fake_outputs(op, tuple(read), size_in_name(name))
    else:
        results = _dispatched(op, op.converted(tuple(read)), name, out, recorded)
    if len(op.outputs) == 1:
        return results[0]
    return tuple([results[at] if is_made(op, each, tuple(read)) else None for at, each in enumerate(op.outputs)])


def _checked(op: Operator, given: Values, group: str | None, out: Any, read: list[Any]) -> bool | Refusal:
    """Whether autograd records the call. Puts the values for the op into `read`."""
    for index, argument in enumerate(op.inputs):
        value = for_schema(op.name, argument, given[index])
        if isinstance(value, Refusal):
            return value
        read[index] = value
    written = None if out is None else for_schema(op.name, op.outputs[0], out)
    recorded = written if isinstance(written, Refusal) else is_recorded(op, tuple(read), out)
    if isinstance(recorded, Refusal) or group is None or out is None:
        return recorded
    misfit = check_out(op.name, op.outputs[0], out, fake_outputs(op, tuple(read), size_in_name(group))[0], read[0])
    return recorded if misfit is None else misfit


def _dispatched(op: Operator, values: Values, group: str | None, out: Tensor | None, recorded: bool) -> list[Tensor]:
    updates = any(values[index] is not None for index in op.updated)
    if group is None and out is None and updates and op.takes_out and not recorded:
        out = fake_outputs(op, values, None)[0]  # so that the updates need no copies
    stem, passed = _form(op, values)
    if group is None and out is not None:
        return [out, *_listed(getattr(ops, stem + "_into")(*passed, out))]
    if group is None and not op.outputs:
        return _listed(getattr(ops, stem + "_into")(*passed))
    if group is not None:
        results = _listed(getattr(ops, stem + "_across")(*passed, group))
    elif op.waits_if is not None and not values[op.waits_if] and not _reads_host(op, values):
        results = _listed(getattr(ops, stem + "_capturable")(*passed[: op.waits_if], *passed[op.waits_if + 1 :]))
    else:
        results = _listed(getattr(ops, stem)(*passed))
    # PyTorch cannot order or differentiate an op that writes to an argument, so these results are copied.
    for at, index in enumerate(op.updated):
        if values[index] is not None:
            values[index].detach().copy_(results[len(op.outputs) + at].detach())
    return results if out is None else [out.copy_(results[0]), *results[1:]]


def _form(op: Operator, values: Values) -> tuple[str, Values]:
    """The start of the custom ops' names, and the values that they take."""
    if op.added is None:
        return op.torch_name, values
    if values[op.added] is None:
        return op.torch_name, (*values[: op.added], *values[op.added + 1 :])
    return f"{op.torch_name}_with_{op.names[op.added]}", values


def _listed(results: Any) -> list[Tensor]:
    return [] if results is None else [results] if isinstance(results, Tensor) else list(results)


def _reads_host(op: Operator, values: Values) -> bool:
    return any(
        each.may_be_on_host and values[index] is not None and values[index].device != values[0].device
        for index, each in enumerate(op.inputs)
    )
