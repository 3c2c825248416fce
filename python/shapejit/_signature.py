"""An operator's arguments, as its declaration in the library gives them."""

from __future__ import annotations

from typing import Any, NamedTuple

# An operation's name, a number or an argument's index, an axis, and the terms. include/shapejit/call.hpp lists them.
Formula = tuple[str, int, int, tuple[Any, ...]]


class Argument(NamedTuple):
    name: str
    kind: str  # tensor, integer, real, flag, word or integers; or count, an integer that tracing leaves symbolic
    role: str = "input"  # or output, or updated
    optional: bool = False
    given_with: int | None = None  # it is there exactly if that argument is
    dtypes: tuple[str, ...] = ()
    dtype_of: int | None = None
    sizes: tuple[Formula, ...] = ()
    reason: str = ""  # for its sizes
    has_rest: bool = False  # further axes follow, as in the operator's `rest_of`
    may_be_on_host: bool = False
    leading_of: int | None = None  # its first size stands for the leading axes of that tensor
    fallback: str = ""  # a user's default for a scalar

    @property
    def default(self) -> float | None:
        if not self.fallback:
            return None
        return (
            self.fallback == "true" if self.kind == "flag" else (float if self.kind == "real" else int)(self.fallback)
        )

    @property
    def may_be_floating(self) -> bool:
        return any("float" in dtype or "complex" in dtype for dtype in self.dtypes)
