"""Replacing a library's functions in each of its modules that has them, for as long as any model is patched."""

from __future__ import annotations

import gc
import importlib
import sys
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

from shapejit.integrations._sam3.stand_in import StepStandIn


class Function(NamedTuple):
    caller: str  # a module in which the model calls it
    name: str
    compute: Callable[..., Any]


class Binding:
    """A patched model holds one, so that a copy of it, or its pickle in another process, has the functions too."""

    def __init__(self, functions: list[Function]) -> None:
        self.functions = functions
        _bindings.add(self)
        for caller, name, compute in functions:
            module = importlib.import_module(caller)
            if not isinstance(getattr(module, name), StepStandIn):
                _rebind(caller, name, StepStandIn(module, name, compute))

    def __reduce__(self) -> tuple[Any, ...]:
        return Binding, (self.functions,)

    def release(self) -> None:
        _bindings.discard(self)
        if _bindings:
            gc.collect()  # a patched model refers to itself, so one that was dropped may still be there
        needed = {function for binding in _bindings for function in binding.functions}
        for caller, name, _ in set(self.functions) - needed:
            if isinstance(held := getattr(sys.modules[caller], name), StepStandIn):
                _rebind(caller, name, held.__wrapped__)


_bindings: weakref.WeakSet[Binding] = weakref.WeakSet()


def _rebind(caller: str, name: str, new: Callable[..., Any]) -> None:
    """Modules that are imported later get it from one of these."""
    old, package = getattr(sys.modules[caller], name), caller.partition(".")[0]
    for title, module in list(sys.modules.items()):
        if title.partition(".")[0] == package and getattr(module, "__dict__", {}).get(name) is old:
            setattr(module, name, new)
