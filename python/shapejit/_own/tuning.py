"""Timing ways to solve a problem of your own once, and using the winner in every later process."""

from collections.abc import Callable, Mapping
from typing import Any

from shapejit import _native
from shapejit._errors import ArgumentError, a_type
from shapejit._own.recipe import device_index


def tune(
    problem: str,
    candidates: Mapping[str, Callable[[], Any]],
    is_right: Callable[[Any], object],
    *,
    device: int | None = None,
) -> str:
    """Time the candidates that are right, store the winner's name under `problem`, and return it.

    A candidate queues its work on the current stream, and is called many times. `is_right` gets what its first call
    returned. The first candidate is the default, which another must beat by 2%.
    """
    _check_problem("tune", problem)
    if not isinstance(candidates, Mapping):
        raise ArgumentError(f"tune: candidates is {a_type(candidates)}, but must be a dict of functions by name")
    for name, candidate in candidates.items():
        if not (isinstance(name, str) and callable(candidate)):
            raise ArgumentError(f"tune: the candidate {name!r} is {a_type(candidate)}, but must be a function by a str")
    if not callable(is_right):
        raise ArgumentError(f"tune: is_right is {a_type(is_right)}, but must be a function of a candidate's result")
    return _native.tune(problem, list(candidates.items()), is_right, device_index("tune", device))


def tuned(problem: str, *, device: int | None = None) -> str | None:
    """The winner that a bundle or the cache holds for this model of GPU, or None."""
    _check_problem("tuned", problem)
    return _native.tuned(problem, device_index("tuned", device))


def _check_problem(function: str, problem: object) -> None:
    if not isinstance(problem, str):
        raise ArgumentError(f"{function}: problem is {a_type(problem)}, but must be a str")
