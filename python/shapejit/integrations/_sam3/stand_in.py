"""What a patched SAM 3 calls in place of one of its functions or methods."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from types import MethodType, ModuleType
from typing import Any

from shapejit import ArgumentError
from shapejit.integrations._replacement import Replacement


class StepStandIn(Replacement):
    """`compute` has the original's parameters, and returns NotImplemented for a call that is left to the original."""

    def __init__(self, owner: Any, name: str, compute: Callable[..., Any]) -> None:
        super().__init__(owner, name)
        self.owner, self._name, self._compute = owner, name, compute

    @property
    def compute(self) -> Callable[..., Any]:
        return self._compute if isinstance(self.owner, ModuleType) else MethodType(self._compute, self.owner)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        try:
            if (result := self.compute(*args, **kwargs)) is not NotImplemented:
                return result
        except ArgumentError as refusal:
            warnings.warn(f"{refusal} (this call goes to the original {self._name})", RuntimeWarning, 2)
        return self.__wrapped__(*args, **kwargs)
