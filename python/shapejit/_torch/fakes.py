"""An operator's outputs, allocated and not filled, from the formulas of its declaration.

Nothing here refuses an argument. A wrong one is left for the real call, which names it and tells the group's other
ranks; an error while tracing could do neither.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

try:
    from torch.fx.experimental.symbolic_shapes import guard_or_false
except ImportError:  # before PyTorch 2.8
    from torch.fx.experimental.symbolic_shapes import definitely_true  # type: ignore[attr-defined]

    def guard_or_false(a: bool | torch.SymBool) -> bool:
        """Dynamo cannot trace definitely_true. To it every condition is a bool, on which it guards by itself."""
        return a if isinstance(a, bool) else bool(definitely_true(a))


if TYPE_CHECKING:
    from shapejit._operator import Operator, Values
    from shapejit._signature import Argument, Formula


def is_made(op: Operator, output: Argument, values: Values) -> bool:
    if output.given_with is not None:
        return values[output.given_with] is not None
    return not output.optional or bool(values[op.names.index("return_" + output.name)])


def fake_outputs(op: Operator, values: Values, ranks: int | None) -> list[Tensor]:
    """One that is absent is an empty tensor. `ranks` is None without a group."""
    made = []
    for output in op.outputs:
        sizes = [_value(size, values, ranks) for size in output.sizes] if is_made(op, output, values) else [0]
        if output.has_rest and isinstance(values[op.rest_of], Tensor):
            sizes += values[op.rest_of].shape[len(op.inputs[op.rest_of].sizes) :]
        if output.leading_of is not None and isinstance(values[output.leading_of], Tensor):
            sizes[:1] = _leading(values[output.leading_of], len(op.inputs[output.leading_of].sizes) - 1)
        model = None if output.dtype_of is None else values[output.dtype_of]
        dtype = model.dtype if isinstance(model, Tensor) else getattr(torch, output.dtypes[0])
        made.append(values[0].new_empty([0 if guard_or_false(size < 0) else size for size in sizes], dtype=dtype))
    return made


def _value(formula: Formula, values: Values, ranks: int | None) -> Any:
    kind, number, _, terms = formula
    if kind == "number":
        return number
    if kind == "ranks" or kind == "grouped":
        return (ranks or 1) if kind == "ranks" else int(ranks is not None)
    if len(terms) == 0:
        return _of_argument(formula, values[number])
    a = _value(terms[0], values, ranks)
    if kind == "choose":
        return _value(terms[1] if a != 0 else terms[2], values, ranks)
    return _combined(kind, a, _value(terms[1], values, ranks))


def _leading(tensor: Tensor, last: int) -> list[Any]:
    return list(tensor.shape[: max(tensor.ndim - last, 0)])


def _of_argument(formula: Formula, given: Any) -> Any:
    kind, _, axis, _ = formula
    if kind == "size":
        return given.shape[axis] if isinstance(given, Tensor) and -given.ndim <= axis < given.ndim else 0
    if kind == "leading":
        product = 1
        for size in _leading(given, axis) if isinstance(given, Tensor) else [0]:
            product = product * size
        return product
    if kind == "sum":
        return sum(given) if isinstance(given, (list, tuple)) else 0
    return given if isinstance(given, (int, torch.SymInt)) else int(given is not None)


def _combined(kind: str, a: Any, b: Any) -> Any:
    if kind == "divide" or kind == "cdiv":
        return 0 if guard_or_false(b < 1) else (a if kind == "divide" else a + b - 1) // b
    if kind == "min" or kind == "max":
        return torch.sym_min(a, b) if kind == "min" else torch.sym_max(a, b)
    return a + b if kind == "add" else a - b if kind == "subtract" else a * b
