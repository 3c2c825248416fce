"""Probes each step of a SAM 3, and replaces those that pass."""

from __future__ import annotations

import importlib
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

from torch.nn import Module

from shapejit.integrations._devices import probing_device
from shapejit.integrations._replacement import restore
from shapejit.integrations._sam3.binding import Binding, Function
from shapejit.integrations._sam3.probing import Probe, mismatch
from shapejit.integrations._sam3.stand_in import StepStandIn

_BINDING = "_shapejit_binding"


class Step(NamedTuple):
    name: str
    compute: Callable[..., Any]  # as StepStandIn takes it
    probe: Probe


class Parts(NamedTuple):
    model: Module | None  # a processor alone has none, and no functions
    functions: list[tuple[str, Step]]  # each with a module in which the model calls it
    methods: list[tuple[object, Step]]  # each with its owner


def patch(parts: Parts, library: str) -> tuple[str, ...]:
    """Returns the names of the steps that are replaced. Nothing changes before all are probed."""
    device = probing_device(Module() if parts.model is None else parts.model, "the mask operators")
    steps = [(_module_named(caller), step) for caller, step in parts.functions] + parts.methods
    passed, obstacles = {}, []
    for owner, (name, compute, probe) in steps:
        if not callable(getattr(owner, name, None)):
            obstacles.append(f"{name} is not there")
        elif obstacle := mismatch(stand_in := StepStandIn(owner, name, compute), probe, device):
            obstacles.append(f"in {name}, {obstacle}")
        else:
            passed[name] = stand_in
    if obstacles:
        left = f"{len(obstacles)} of {len(steps)} steps stay as {library} has them"
        warnings.warn(f"patch: {left}: {'; '.join(obstacles)}", RuntimeWarning, 3)

    unpatch(parts)
    for owner, step in parts.methods:
        if step.name in passed:
            setattr(owner, step.name, passed[step.name])
    if parts.model is not None:
        functions = [Function(caller, step.name, step.compute) for caller, step in parts.functions]
        setattr(parts.model, _BINDING, Binding([each for each in functions if each.name in passed]))
    return tuple(passed)


def unpatch(parts: Parts) -> None:
    for owner, step in parts.methods:
        restore(owner, step.name)
    if parts.model is not None and _BINDING in vars(parts.model):
        vars(parts.model).pop(_BINDING).release()


def _module_named(name: str) -> object:
    try:
        return importlib.import_module(name)
    except ImportError:
        return None
