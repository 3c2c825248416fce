"""From the `backward` of `shapejit.operator`, which goes by position, to an Operator's, which goes by name."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from shapejit import _native
from shapejit._errors import ArgumentError, Error
from shapejit._signature import Argument


def backward_of(native: _native.Operator, backward: Callable[..., Any] | None) -> dict[str, Any]:
    """As keywords for Operator."""
    if backward is None:
        return {}
    arguments = [Argument(*fields) for fields in native.arguments]
    if native.collective or any(each.role == "updated" for each in arguments):
        raise ArgumentError(f"{native.name}: an operator that takes Peers or updates a tensor can have no backward")
    outputs = [each.name for each in arguments if each.role == "output"]
    inputs = [arguments[at].name for at in native.order if arguments[at].role != "output"]
    leading = [*(f"grad_{name}" for name in outputs), *inputs]
    if clash := {"needed", *leading[: len(outputs)]} & {*inputs, *outputs}:
        raise ArgumentError(f"{native.name}: its backward pass needs the name {clash.pop()}; rename that argument")
    saved = _outputs_named(native.name, backward, leading, outputs)

    def by_name(*values: Any) -> dict[str, Any]:
        # The gradient of a sum is an expanded view, which a kernel does not expect.
        incoming = [each if each is None else each.contiguous() for each in values[: len(outputs)]]
        named = dict(zip(saved, values[len(leading) :], strict=True))
        returned = backward(*incoming, *values[len(outputs) : len(leading)], **named)
        gradients = returned if isinstance(returned, tuple | list) else (returned,)
        if len(gradients) != len(inputs):
            raise Error(
                f"{native.name}: backward returned {len(gradients)} values, but must return a gradient or None for "
                f"each of {', '.join(inputs)}"
            )
        return dict(zip(inputs, gradients, strict=True))

    return {"backward": by_name, "backward_takes": (*leading, *saved)}


def _outputs_named(op: str, backward: Callable[..., Any], leading: list[str], outputs: list[str]) -> list[str]:
    """Those that `backward` has parameters for, after the `leading` ones."""
    signature = inspect.signature(backward)
    try:
        taken = signature.bind_partial(*leading).arguments
        saved = [name for name in signature.parameters if name in outputs and name not in taken]
        signature.bind(*leading, **dict.fromkeys(saved))
    except TypeError:
        raise ArgumentError(
            f"{op}: backward takes {signature}, but must take ({', '.join(leading)}), then any outputs by their names"
        ) from None
    return saved
