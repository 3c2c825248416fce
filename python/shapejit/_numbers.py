"""Numbers as the native call reads them, for code that needs them first. torch.compile traces this."""

import operator

from shapejit._errors import ArgumentError, Refusal


def whole(op: str, name: str, given: int) -> int:
    number = as_whole(op, name, given)
    if isinstance(number, Refusal):
        raise ArgumentError(number.message)
    return number


def as_whole(op: str, name: str, given: int) -> int | Refusal:
    # torch.compile cannot catch what operator.index raises for the commonest mistakes.
    if given is not None and not isinstance(given, (float, str)):
        try:
            if abs(number := operator.index(given)) < 2**63:
                return number
        except TypeError:
            pass
    return Refusal(f"{op}: {name} is {given!r}, but must be a whole number of 64 bits")


def as_real(op: str, name: str, given: float) -> float | Refusal:
    if given is not None and not isinstance(given, (list, tuple)):
        try:
            return float(given)
        except (TypeError, ValueError, OverflowError):
            pass
    return Refusal(f"{op}: {name} is {given!r}, but must be a number")
