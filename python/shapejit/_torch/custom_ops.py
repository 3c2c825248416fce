"""Importing this registers every operator as `torch.ops.shapejit.*`, from its declaration. `shapejit.ops` says how."""

import functools
import keyword
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import torch
from torch import Tensor

from shapejit._errors import ArgumentError, Error
from shapejit._operator import LISTENERS, OPERATORS, Operator, Values
from shapejit._signature import Argument
from shapejit._torch.autograd import gradients_of, remember
from shapejit._torch.fakes import fake_outputs
from shapejit._torch.gradients import mark_written, must_record
from shapejit._torch.group_names import named_group, size_in_name
from shapejit._torch.releases import define_op

_Function = Callable[..., Any]
_TYPES = {"tensor": "Tensor", "integer": "int", "real": "float", "flag": "bool", "word": "str", "integers": "SymInt[]"}
_TYPES["count"] = "SymInt"

_library = torch.library.Library("shapejit", "DEF")
_define = functools.partial(define_op, _library)


def _schema(name: str, parameters: Sequence[str], results: int) -> str:
    return f"{name}({', '.join(parameters)}) -> ({', '.join(['Tensor'] * results)})"


def _parameter(argument: Argument, alias: str = "") -> str:
    name = argument.name + "_" * (keyword.iskeyword(argument.name) or argument.name in ("self", "group"))
    return f"{_TYPES[argument.kind]}{alias}{'?' if argument.optional else ''} {name}"


def _run(op: Operator, values: Values, group: Any, out: Tensor | None) -> list[Tensor]:
    results = op.native.call(values, group, out)
    if len(op.outputs) == 1:
        return [results]
    return [
        values[0].new_empty(0, dtype=getattr(torch, output.dtypes[0])) if result is None else result
        for output, result in zip(op.outputs, results, strict=True)
    ]


def _packed(results: Sequence[Tensor]) -> Tensor | tuple[Tensor, ...] | None:
    return tuple(results) if len(results) > 1 else results[0] if results else None


def _define_pure(op: Operator, name: str, parameters: list[str], read: _Function, **kind: bool) -> None:
    """`read` turns the op's arguments into the operator's values and its group's name. Updates go to copies."""

    def with_copies(values: Values, make: Callable[[Tensor], Tensor]) -> tuple[Values, list[Tensor]]:
        changed = tuple(make(each) if at in op.updated and each is not None else each for at, each in enumerate(values))
        return changed, [values[0].new_empty(0) if changed[at] is None else changed[at] for at in op.updated]

    def kernel(*given: Any) -> Any:
        values, group = read(given)
        values, copies = with_copies(values, torch.clone) if op.updated else (values, [])
        return _packed(_run(op, values, None if group is None else named_group(group, values[0]), None) + copies)

    def fake(*given: Any) -> Any:
        values, group = read(given)
        return _packed(fake_outputs(op, values, size_in_name(group)) + with_copies(values, torch.empty_like)[1])

    def set_up(ctx: Any, inputs: Values, output: Any) -> None:
        values, group = read(inputs)
        results = output if isinstance(output, tuple) else (output,)
        remember(op, ctx, values, results, group, size_in_name(group) or 1)

    def backward(ctx: Any, *incoming: Tensor) -> Any:
        return gradients_of(op, ctx, incoming, ctx.needs_input_grad)

    _define(_schema(name, parameters, len(op.outputs) + len(op.updated)), kernel, fake, **kind)
    if op.outputs or op.updated:
        torch.library.register_autograd(f"shapejit::{name}", backward, setup_context=set_up, lib=_library)


def _define_into(op: Operator, stem: str, omitted: int | None) -> None:
    """An operator that has no outputs takes no `out` either."""
    inputs = [(at, each) for at, each in enumerate(op.inputs) if at != omitted]
    count = len(inputs)

    def values_in(given: Values) -> Values:
        return _with_absent(given[:count], omitted)

    def out_in(given: Values) -> Any:
        return given[count] if op.outputs else None

    def refuse_gradients(keys: torch.DispatchKeySet, *given: Any) -> Any:
        must_record(op, values_in(given), out_in(given))
        mark_written(op, values_in(given), out_in(given))
        with torch._C._AutoDispatchBelowAutograd():
            return overload.redispatch(keys & torch._C._after_autograd_keyset, *given)

    parameters = [_parameter(each, f"(b{at}!)" if at in op.updated else "") for at, each in inputs]
    parameters += [_parameter(each._replace(optional=False), "(a!)") for each in op.outputs[:1]]
    name = _define(
        _schema(f"{stem}_into", parameters, len(op.outputs[1:])),
        lambda *given: _packed(_run(op, values_in(given), None, out_in(given))[1:]),
        lambda *given: _packed(fake_outputs(op, values_in(given), None)[1:]),
    )
    overload = getattr(torch.ops.shapejit, name).default
    _library.impl(name, refuse_gradients, "Autograd", with_keyset=True)


def _with_absent(given: Values, omitted: int | None) -> Values:
    return given if omitted is None else (*given[:omitted], None, *given[omitted:])


def register(op: Operator) -> None:
    _define_forms(op, op.torch_name, op.added)
    if op.added is not None:
        _define_forms(op, f"{op.torch_name}_with_{op.names[op.added]}", None)


def _define_forms(op: Operator, stem: str, omitted: int | None) -> None:
    parameters = [_parameter(each) for at, each in enumerate(op.inputs) if at != omitted]
    waits = op.waits_if
    # A CUDA graph would skip the wait, and keep the values that host tables had when it was captured. An op that may
    # wait is not ordered, because inductor misses the tags of one that has an effect.
    _define_pure(op, stem, parameters, lambda given: (_with_absent(given, omitted), None), capturable=waits is None)
    if waits is not None:
        others = parameters[:waits] + parameters[waits + 1 :]
        _define_pure(op, f"{stem}_capturable", others, lambda given: ((*given[:waits], False, *given[waits:]), None))
    if op.collective:
        across = [*parameters, "str group"]
        _define_pure(
            op, f"{stem}_across", across, lambda given: (_with_absent(given[:-1], omitted), given[-1]), ordered=True
        )
    if op.takes_out or not op.outputs:
        _define_into(op, stem, omitted)


def _refuse(like: Tensor, message: str, group: str | None) -> NoReturn:
    if group is not None:
        named_group(group, like).refuse()
    raise ArgumentError(message)


def _no_backward(_gradient: Tensor, _size: list[int], _dtype: torch.dtype, message: str) -> NoReturn:
    raise Error(message)


for _op in list(OPERATORS.values()):
    register(_op)
LISTENERS.append(register)

# Errors that tracing finds are raised when the graph runs: in their place among the collectives, and as themselves.
_define("_refuse(Tensor like, str message, str? group) -> ()", _refuse, lambda *_: None, ordered=True)
_define(
    "_no_backward(Tensor gradient, SymInt[] size, ScalarType dtype, str message) -> Tensor",
    _no_backward,
    lambda gradient, size, dtype, _message: gradient.new_empty(size, dtype=dtype),
    capturable=False,
)
