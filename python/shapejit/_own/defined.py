"""Your own operators: a signature, a kernel and its geometry, with all that the built-in ones have."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from shapejit._errors import ArgumentError, a_type
from shapejit._group import Group
from shapejit._operator import Operator, Values
from shapejit._own.declared_backward import backward_of
from shapejit._own.definition import Definition
from shapejit._own.recipe import Path, recipe_of

Expression = int | str
_Function = Callable[..., Any]

# By full name. Each lasts as long as the process, so one that is equal is used again.
_MADE: dict[str, list[DefinedOperator]] = {}


class DefinedOperator:
    """Made by `shapejit.operator`. Call it with its inputs, by position or by name.

    It returns its one output, a tuple of several, or None. `out=` is an array for the first output.
    """

    __module__ = "shapejit"

    def __init__(self, definition: Definition, reference: _Function | None, backward: _Function | None) -> None:
        self._definition, self._reference, self._backward = definition, reference, backward
        native = definition.native()
        self.name, self.signature = definition.name, definition.signature
        self._op = Operator(native, torch_name=definition.torch_name(backward), **backward_of(native, backward))
        arguments = self._op.inputs

        # A call's parameters: for each, its index among the operator's inputs, or None for the group.
        outputs = range(len(arguments), len(arguments) + len(self._op.outputs))
        self._places = tuple(at if at < len(arguments) else None for at in native.order if at not in outputs)
        self._names = tuple(native.group_name if at is None else arguments[at].name for at in self._places)
        self._defaults = {each.name: each.default for each in arguments if each.optional or each.fallback}
        is_plain = self._places == tuple(range(len(arguments))) and len(outputs) > 0
        self._plain_count = len(arguments) if is_plain else -1

    def __call__(self, /, *given: Any, **named: Any) -> Any:
        if len(given) == self._plain_count and not named:
            return self._op.call(given)
        out = named.pop("out", None) if self._op.outputs and "out" not in self._names else None
        values, group = self._bound(given, named)
        results = self._op.call(values, group, out)
        return results if self._op.outputs else None

    def tune(self, /, *given: Any, tolerance: float | None = None, **named: Any) -> str:
        """Check and time each choice of the tuned constants on these inputs, which stay as they are.

        The winner, whose name this returns, serves the calls that have their types and capital sizes: at once, and in
        later processes on this model of GPU. Results are held to the reference's, or without one to the default's.
        """
        values, group = self._bound(given, named)
        if group is not None:
            raise ArgumentError(f"{self.name}: ranks cannot tune each for itself; give a trace to `shapejit tune`")
        self._op.native.check_inputs(values)
        return self._op.native.tune(values, {} if self._reference is None else self._expected(values), tolerance)

    def __repr__(self) -> str:
        return f"<shapejit operator {self.name}({self.signature})>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (self._definition.pickled(self._op.torch_name, self._reference, self._backward),)

    def __copy__(self) -> DefinedOperator:
        return self

    def __deepcopy__(self, memo: object) -> DefinedOperator:
        return self

    def _bound(self, given: Values, named: dict[str, Any]) -> tuple[Values, Any]:
        """The operator's inputs in its own order, and the group."""
        rest = self._names[len(given) :]
        strange = [name for name in named if name not in rest]
        missing = [name for name in rest if name not in named and name not in self._defaults]
        if len(given) > len(self._names) or strange or missing:
            for each in (*given, *named.values()):
                if isinstance(each, Group):
                    each._native.refuse()
            fault = f"lacks {missing[0]}" if missing else f"has {len(given)}"
            if strange:
                fault = f"has {strange[0]} twice" if strange[0] in self._names else f"has {strange[0]}"
            raise ArgumentError(f"{self.name}: it takes {', '.join(self._names)}, but the call {fault}")
        written = [*given, *[named[name] if name in named else self._defaults[name] for name in rest]]
        values = tuple([written[self._places.index(at)] for at in range(len(self._op.inputs))])
        return values, written[self._places.index(None)] if None in self._places else None

    def _expected(self, values: Values) -> dict[str, Any]:
        """What the reference returns, and the copies that it has updated."""
        assert self._reference is not None
        op = self._op
        copies = [
            _copy(f"{self.name}: {op.names[at]}", each) if at in op.updated and each is not None else each
            for at, each in enumerate(values)
        ]
        returned = self._reference(*[copies[at] for at in self._places if at is not None])
        results = returned if isinstance(returned, tuple | list) else (returned,)
        if op.outputs and len(results) != len(op.outputs):
            wanted = ", ".join(each.name for each in op.outputs)
            raise ArgumentError(f"{self.name}: the reference returned {len(results)} values, but must return {wanted}")
        expected = {output.name: result for output, result in zip(op.outputs, results, strict=False)}
        return expected | {op.names[at]: copies[at] for at in op.updated if copies[at] is not None}


def operator(
    name: str,
    signature: str,
    *,
    source: str,
    entry: str,
    grid: Expression | Sequence[Expression],
    block: Expression | Sequence[Expression],
    shared_bytes: Expression = 0,
    tune: Mapping[str, Iterable[object]] | None = None,
    reference: _Function | None = None,
    backward: _Function | None = None,
    constants: Mapping[str, object] | None = None,
    headers: Mapping[str, str] | None = None,
    include_paths: Iterable[Path] = (),
    options: Iterable[str] = (),
    arch_specific: bool = False,
    cluster: Expression | Sequence[Expression] = 1,
    peer_bytes: Expression = 0,
    dependent: bool = False,
    cooperative: bool = False,
) -> DefinedOperator:
    """Make an operator of the `__global__` function `entry` of `source`. Nothing compiles until it is called.

    `signature` is as "x: T[n, H], by: float -> y: T[n, H]". Types and sizes in capitals are compiled in. The kernel
    takes the arguments in that order, and then, if it wants them, the sizes in lower case. `grid`, `block` and
    `shared_bytes` are integer expressions of those names. `tune` lists values for further constants, the default first.

    `reference` takes the inputs and returns the outputs. `backward` takes each output's gradient and then the inputs,
    and returns a gradient or None for each input; any further parameter gets the output of its name.
    """
    for what, text in (("name", name), ("signature", signature)):
        if not isinstance(text, str) or not text.isascii():
            raise ArgumentError(f"operator: {what} is {text!r}, but must be a str of ASCII letters")
    for what, function in (("reference", reference), ("backward", backward)):
        if function is not None and not callable(function):
            raise ArgumentError(f"{name}: {what} is {a_type(function)}, but must be a function or None")
    geometry = {
        "grid": grid,
        "block": block,
        "shared_bytes": shared_bytes,
        "cluster": cluster,
        "peer_bytes": peer_bytes,
    }
    definition = Definition(
        name,
        signature,
        tuple(recipe_of(source, entry, constants, "", headers, include_paths, options, arch_specific, None).anchored()),
        [_expressions(name, what, given) for what, given in geometry.items()],
        bool(dependent),
        bool(cooperative),
        _tuned_values(name, tune),
    )
    return _made(definition, reference, backward)


def _made(definition: Definition, reference: _Function | None, backward: _Function | None) -> DefinedOperator:
    alike = _MADE.setdefault(definition.native().full_name, [])
    for made in alike:
        if made._reference == reference and made._backward == backward:
            return made
    alike.append(made := DefinedOperator(definition, reference, backward))
    return made


def _unpickled(state: dict[str, Any]) -> DefinedOperator:
    definition, functions = Definition.unpickled(state)
    for made in _MADE.get(definition.native().full_name, []):
        if made._op.torch_name == state["torch_name"] and state["modules"]:
            return made  # it has the functions that no pickle can hold
    return _made(definition, *functions)


def _copy(subject: str, array: Any) -> Any:
    if hasattr(array, "detach"):
        return array.detach().clone()
    if not hasattr(array, "copy"):
        raise ArgumentError(f"{subject} is {a_type(array)} with no copy(), but the reference needs a copy to update")
    return array.copy()


def _expressions(name: str, what: str, given: object) -> str:
    parts: list[Any] = list(given) if isinstance(given, tuple | list) else [given]
    if not all(isinstance(part, str) or hasattr(part, "__index__") for part in parts) or not str(parts).isascii():
        raise ArgumentError(f"{name}: {what} is {given!r}, but must be numbers, or expressions such as 'cdiv(n, 256)'")
    return ", ".join(part if isinstance(part, str) else str(part.__index__()) for part in parts)


def _tuned_values(name: str, tune: object) -> list[tuple[str, str, object]]:
    if tune is not None and not isinstance(tune, Mapping):
        raise ArgumentError(f"{name}: tune is {a_type(tune)}, but must be a dict of lists")
    constants = []
    for key, given in (tune or {}).items():
        values = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else []
        if not values:
            raise ArgumentError(f"{name}: tune has {given!r} for {key}, but needs a list of values, the default first")
        constants += [recipe_of("", "", {key: value}, "", None, (), (), False, None).constants[0] for value in values]
    return constants
