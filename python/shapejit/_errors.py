class Error(RuntimeError):
    """Every failure of shapejit's."""

    __module__ = "shapejit"


class ArgumentError(Error, ValueError):
    """A wrong shape, type, device or setting."""

    __module__ = "shapejit"


def a_type(value: object) -> str:
    """For messages: "a list", "an int"."""
    name = type(value).__name__
    return f"an {name}" if name[0] in "aeioAEIO" else f"a {name}"
