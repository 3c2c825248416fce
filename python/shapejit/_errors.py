from typing import NamedTuple


class Error(RuntimeError):
    """Every failure of shapejit's."""

    __module__ = "shapejit"


class ArgumentError(Error, ValueError):
    """A wrong shape, type, device or setting."""

    __module__ = "shapejit"


class Refusal(NamedTuple):
    """Returned for an ArgumentError by code that torch.compile traces: that of PyTorch 2.6 cannot catch one."""

    message: str


def a_type(value: object) -> str:
    """For messages: "a list", "an int"."""
    name = type(value).__name__
    return f"an {name}" if name[0] in "aeioAEIO" else f"a {name}"
