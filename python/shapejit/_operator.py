"""What stands between a typed function and the native call: groups, tracers and autograd, for every operator alike."""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Callable, Mapping
from typing import Any

from shapejit import _native, _torch
from shapejit._group import native_group
from shapejit._native import is_observed
from shapejit._signature import Argument
from shapejit._torch import is_imported  # `_torch` has a __getattr__, which slows every lookup in it

Values = tuple[Any, ...]

OPERATORS: dict[str, Operator] = {}  # by torch_name

# What hears of each operator that is made from now on.
LISTENERS: list[Callable[[Operator], None]] = []


class Operator:
    """One of the library's operators by its name, or a user's as a native one with a `torch_name` for its custom ops.

    `backward` returns a dict of the inputs' gradients by name. Its parameters, or `backward_takes`, say what it gets:
    the gradient of an output as `grad_NAME`, any input or output by its name, an input's shape as `NAME_shape`, the
    names of the inputs that need a gradient as `needed`, and the call's `group`. One that takes no `group` serves only
    one rank. Without one, asking for a gradient raises. The results of a `stepwise` operator, like those of `a > 0`,
    require none. `convert` has a function for each input that takes more than the library does.
    `added` names an optional input that the released custom ops lack; those that take it are `NAME_with_INPUT`.
    """

    def __init__(
        self,
        name: str | _native.Operator,
        *,
        torch_name: str = "",
        backward: Callable[..., Mapping[str, Any]] | None = None,
        backward_takes: tuple[str, ...] = (),
        stepwise: bool = False,
        convert: Mapping[str, Callable[[Any], Any]] | None = None,
        added: str = "",
    ) -> None:
        self.native = _native.Operator(name) if isinstance(name, str) else name
        self.name, self.is_users = self.native.name, not isinstance(name, str)
        self.collective, self.rest_of, self.waits_if = self.native.collective, self.native.rest_of, self.native.waits_if
        arguments = [Argument(*fields) for fields in self.native.arguments]
        if self.is_users:
            arguments = [each._replace(kind="count") if each.kind == "integer" else each for each in arguments]
        self.outputs = tuple(each for each in arguments if each.role == "output")
        asked_for = [each for each in self.outputs if each.optional and each.given_with is None]

        # What a call passes, in order.
        self.inputs = (
            *(each for each in arguments if each.role != "output"),
            *(Argument(f"return_{each.name}", "flag") for each in asked_for),
        )
        self.names = tuple(each.name for each in self.inputs)
        self.added = self.names.index(added) if added else None
        self.updated = tuple(index for index, each in enumerate(self.inputs) if each.role == "updated")
        self.takes_out = len(self.outputs) > 0 if self.is_users else self.outputs[0].name == "out"
        self.converters = tuple((self.names.index(key), function) for key, function in (convert or {}).items())

        self.backward = backward
        self.backward_takes = backward_takes or (
            () if backward is None else tuple(inspect.signature(backward).parameters)
        )
        written = [each for each in arguments if each.role != "input"] if self.is_users else self.outputs
        self.stepwise = stepwise or not any(each.may_be_floating for each in written)
        floating = tuple(index for index, each in enumerate(self.inputs) if each.may_be_floating)
        self.differentiable = () if self.stepwise else floating
        self._call, self._call_unless_observed = self.native.call, self.native.call_unless_observed
        self._is_direct = not self.converters and not self.updated

        wanted = torch_name or self.name
        names = itertools.chain([wanted], (f"{wanted}_{number}" for number in itertools.count(2)))
        self.torch_name = next(each for each in names if OPERATORS.setdefault(each, self) is self)
        for listener in LISTENERS:
            listener(self)

    def call(self, values: Values, group: Any = None, out: Any = None) -> Any:
        """The one output, or a tuple of them with None for those that are absent."""
        has_torch = is_imported()
        observed = has_torch and _torch.modes.is_dynamo_compiling()
        if not observed and group is None and out is None and self._is_direct:
            results = self._call_unless_observed(values, self.differentiable)
            if results is not NotImplemented:
                return results
            observed = True
        observed = observed or is_observed(values, self.differentiable, out)
        if observed and _torch.modes.is_traced(values[0]):
            return _torch.traced.call(self, values, group, out)
        native = None if group is None else native_group(group, values[0])
        try:
            values = self.converted(values) if self.converters else values
            recorded = observed and _torch.gradients.must_record(self, values, out)
        except BaseException:
            if native is not None:
                native.refuse()
            raise
        if recorded:
            return _torch.autograd.record(self, values, group)
        results = self._call(values, native, out)
        if has_torch and (out is not None or self.updated):
            _torch.gradients.mark_written(self, values, out)
        return results

    def converted(self, values: Values) -> Values:
        changed = list(values)
        for index, function in self.converters:
            changed[index] = function(changed[index])
        return tuple(changed)
