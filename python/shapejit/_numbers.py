"""Numbers as the native call reads them, for code that needs them first. torch.compile traces this."""

import operator

from shapejit._errors import ArgumentError


def whole(op: str, name: str, given: int) -> int:
    # torch.compile cannot catch what operator.index raises for the commonest mistakes.
    if given is not None and not isinstance(given, (float, str)):
        try:
            if abs(number := operator.index(given)) < 2**63:
                return number
        except TypeError:
            pass
    raise ArgumentError(f"{op}: {name} is {given!r}, but must be a whole number of 64 bits")


def real(op: str, name: str, given: float) -> float:
    try:
        return float(given)
    except (TypeError, ValueError, OverflowError):
        pass  # torch.compile cannot trace `raise ... from`
    raise ArgumentError(f"{op}: {name} is {given!r}, but must be a number")
