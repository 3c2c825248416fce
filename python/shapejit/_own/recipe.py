"""From the arguments of `compile` and its like to the plain values that a kernel is compiled from."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from shapejit._errors import ArgumentError, a_type

Path = str | bytes | os.PathLike[str] | os.PathLike[bytes]

# The C++ type of a NumPy or ctypes number, both by the struct module's letters.
_LETTERS = dict(zip("?bhiBHIlqLQefd", "?iiiIIIqqQQffd", strict=True))
_INTEGER_RANGES = {"i": range(-(2**31), 2**31), "q": range(-(2**63), 2**63), "Q": range(2**64)}
_INCLUDE_OPTIONS = ("-I", "--include-path=")


class Recipe(NamedTuple):
    """What a kernel is compiled from, as plain values."""

    source: str
    entry: str
    constants: list[tuple[str, str, object]]
    name: str
    headers: dict[str, str]
    include_paths: list[bytes]
    options: list[str]
    arch_specific: bool
    device: int | None

    def anchored(self) -> Recipe:
        """The same, for any working directory."""
        paths, options = _gather_include_paths(self.include_paths, self.options)
        try:
            folder = os.getcwdb()
        except FileNotFoundError:  # it was removed, so no header came from there
            return self
        return self._replace(include_paths=[os.path.join(folder, path) for path in paths], options=options)


def recipe_of(
    source: object,
    entry: object,
    constants: object,
    name: object,
    headers: object,
    include_paths: object,
    options: object,
    arch_specific: object,
    device: object,
) -> Recipe:
    paths = [_path(path) for path in _list("include_paths", include_paths)]
    words = [os.fspath(word) if isinstance(word, os.PathLike) else word for word in _list("options", options)]
    if any(isinstance(word, str) and word.startswith(_INCLUDE_OPTIONS) and not word.isascii() for word in words):
        paths, words = _gather_include_paths(paths, words)  # an option is UTF-8 text, which a path need not be
    return Recipe(
        _text("source", source),
        _text("entry", entry),
        [(key, *_constant(key, value)) for key, value in _items("constants", constants)],
        _text("name", name),
        {key: _text(f"the header {key}", text) for key, text in _items("headers", headers)},
        paths,
        [_text("one of options", word) for word in words],
        bool(arch_specific),
        device_index("compile", device),
    )


def device_index(function: str, given: object) -> int | None:
    if given is None or (isinstance(given, int) and 0 <= given < 2**31):
        return given
    raise ArgumentError(f"{function}: device is {given!r}, but must be a GPU's index")


def _text(what: str, given: object) -> str:
    if not isinstance(given, str):
        raise ArgumentError(f"compile: {what} is {a_type(given)}, but must be a str")
    try:
        given.encode()
    except UnicodeError as error:
        raise ArgumentError(f"compile: {what} is not UTF-8 text: {error}") from None
    return given


def _list(what: str, given: object) -> list[Any]:
    if isinstance(given, str | bytes) or not isinstance(given, Iterable):
        raise ArgumentError(f"compile: {what} is {a_type(given)}, but must be a list")
    return list(given)


def _path(given: object) -> bytes:
    if not isinstance(given, str | bytes | os.PathLike):
        raise ArgumentError(f"compile: one of include_paths is {a_type(given)}, but must be a str, bytes or a path")
    path = os.fspath(given)
    try:
        return os.fsencode(path)
    except UnicodeError:
        return _text("one of include_paths", path).encode()  # the locale cannot spell it, as C's cannot spell "é"


def _gather_include_paths(paths: list[bytes], options: list[Any]) -> tuple[list[bytes], list[Any]]:
    """Moves the folders that options name behind the other paths, which is where the compiler searches them."""
    paths, others = list(paths), []
    for option in options:
        prefix = next((each for each in _INCLUDE_OPTIONS if isinstance(option, str) and option.startswith(each)), None)
        if prefix is None or option == prefix:
            others.append(option)
        else:
            paths.append(_path(option.removeprefix(prefix)))
    return paths, others


def _items(what: str, given: object) -> list[tuple[str, object]]:
    if given is None:
        return []
    if not isinstance(given, Mapping):
        raise ArgumentError(f"compile: {what} is {a_type(given)}, but must be a dict")
    return [(_text(f"a key of {what}", key), value) for key, value in given.items()]


def dtype_name(given: Any) -> str | None:
    """Of a string, a PyTorch or NumPy dtype, or a scalar type such as `numpy.float32` or `jax.numpy.bfloat16`."""
    if isinstance(given, type):
        return given.__name__ if hasattr(given, "dtype") else None
    named = isinstance(given, str) or any(kind.__name__ == "dtype" for kind in type(given).__mro__)
    return str(given) if named else None


def _constant(key: str, value: Any) -> tuple[str, object]:
    if (name := dtype_name(value)) is not None:
        return "T", name
    if letter := _LETTERS.get(getattr(value, "_type_", "")):
        return letter, value.value
    if getattr(value, "shape", None) == () and (letter := _LETTERS.get(getattr(value.dtype, "char", ""))):
        return letter, value.item()
    if isinstance(value, bool):
        return "?", value
    if isinstance(value, float):
        return "d", float(value)
    if isinstance(value, int):
        for letter, values in _INTEGER_RANGES.items():
            if int(value) in values:
                return letter, int(value)
    raise ArgumentError(f"compile: the constant {key} is {value!r}, but must be a number of at most 64 bits or a dtype")
