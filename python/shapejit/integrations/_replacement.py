"""Putting an object in the place of a method, and taking it away again."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


class Replacement:
    """It is an object and not a closure so that a patched model can be copied and pickled."""

    def __init__(self, owner: object, name: str) -> None:
        self.__wrapped__ = original_of(owner, name)  # inspect.signature follows this name
        held = vars(owner).get(name)
        # The original was the instance's own attribute, not its class's.
        self.shadows: bool = held.shadows if isinstance(held, Replacement) else held is not None


def original_of(owner: object, name: str) -> Callable[..., Any]:
    held: Callable[..., Any] = getattr(owner, name)
    return held.__wrapped__ if isinstance(held, Replacement) else held


def restore(owner: object, name: str) -> None:
    """What is not replaced stays as it is."""
    held = vars(owner).get(name)
    if not isinstance(held, Replacement):
        return
    if held.shadows:
        setattr(owner, name, held.__wrapped__)
    else:
        delattr(owner, name)
