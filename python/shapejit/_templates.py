"""Your own templates: compiling them, and launching them on arrays."""

from __future__ import annotations

import operator
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from shapejit import _native
from shapejit._errors import ArgumentError, a_type

# The C++ type of a NumPy or ctypes number, both by the struct module's letters.
_LETTERS = dict(zip("?bhiBHIlqLQefd", "?iiiIIIqqQQffd", strict=True))
_INTEGER_RANGES = {"i": range(-(2**31), 2**31), "q": range(-(2**63), 2**63), "Q": range(2**64)}


class Output(_native.Output):
    """An argument that stands for an array which the launch makes, of the kind of its other arrays, and returns."""

    __module__ = "shapejit"

    def __init__(self, shape: int | Iterable[int], dtype: object) -> None:
        try:
            sizes = [operator.index(size) for size in (shape if isinstance(shape, Iterable) else [shape])]
        except TypeError:
            sizes = [-1]
        if not all(0 <= size < 2**63 for size in sizes):
            raise ArgumentError(f"Output: shape is {shape!r}, but must be a size or a tuple of sizes")
        if (name := _dtype_name(dtype)) is None:
            raise ArgumentError(f"Output: dtype is {dtype!r}, but must be an array's dtype, or a name such as 'f32'")
        super().__init__(sizes, name)


class Kernel:
    """Made by `shapejit.compile`. Any thread may launch it, on any device."""

    __module__ = "shapejit"

    def __init__(self, native: _native.Template) -> None:
        self._native = native

    def __call__(
        self,
        *arguments: object,
        grid: int | Sequence[int],
        block: int | Sequence[int],
        shared_bytes: int = 0,
        cluster: int | Sequence[int] = 1,
        dependent: bool = False,
        strided: bool = False,
    ) -> Any:
        """Launch on the arrays' device and current stream, and return None, the one `Output`, or a tuple of them.

        A pointer takes an array, an `Output`, a `ctypes.c_void_p` or None. A struct takes its bytes: `bytes`, or a
        ctypes or NumPy value. `shapejit::Peers` takes a `Group`, whose ranks must all launch with the same grid. Arrays
        must be contiguous, unless `strided` says that the kernel knows their strides.
        """
        return self._native.launch(arguments, grid, block, shared_bytes, cluster, bool(dependent), bool(strided))

    def occupancy(self, threads: int, shared_bytes: int = 0) -> int:
        """How many blocks of this size a multiprocessor holds at once."""
        return self._native.occupancy(threads, shared_bytes)

    @property
    def native_handle(self) -> int:
        """The CUfunction on the device that it was compiled for; 0 in the emulator."""
        return self._native.native_handle

    @property
    def source(self) -> str:
        """The text that the compiler sees: the constants, then the template."""
        return self._native.source


def compile(
    source: str,
    entry: str,
    constants: Mapping[str, object] | None = None,
    *,
    name: str = "",
    headers: Mapping[str, str] | None = None,
    include_paths: Iterable[str | os.PathLike[str]] = (),
    options: Iterable[str] = (),
    arch_specific: bool = False,
    device: int | None = None,
) -> Kernel:
    """Declare `constants`, compile the `__global__` function `entry` of `source`, or find it in the cache, and load it.

    A bool, an int or a float becomes a `constexpr` bool, int (wider if need be) or double, a NumPy or ctypes number one
    of its own type, and a dtype or its name an alias. This hashes the source, so call it once and keep the kernel.
    `device` is the index of the GPU to load it on first, by default the current one.
    """
    if device is not None and not (isinstance(device, int) and 0 <= device < 2**31):
        raise ArgumentError(f"compile: device is {device!r}, but must be a GPU's index")
    return Kernel(
        _native.compile(
            _text("source", source),
            _text("entry", entry),
            [(key, *_constant(key, value)) for key, value in _items("constants", constants)],
            _text("name", name),
            {key: _text(f"the header {key}", text) for key, text in _items("headers", headers)},
            _texts("include_paths", include_paths),
            _texts("options", options),
            bool(arch_specific),
            device,
        )
    )


def _text(what: str, given: object) -> str:
    if not isinstance(given, str):
        raise ArgumentError(f"compile: {what} is {a_type(given)}, but must be a str")
    try:
        given.encode()
    except UnicodeError as error:
        raise ArgumentError(f"compile: {what} is not UTF-8 text: {error}") from None
    return given


def _texts(what: str, given: object) -> list[str]:
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise ArgumentError(f"compile: {what} is {a_type(given)}, but must be a list")
    return [_text(f"one of {what}", os.fspath(item) if isinstance(item, os.PathLike) else item) for item in given]


def _items(what: str, given: object) -> list[tuple[str, object]]:
    if given is None:
        return []
    if not isinstance(given, Mapping):
        raise ArgumentError(f"compile: {what} is {a_type(given)}, but must be a dict")
    return [(_text(f"a key of {what}", key), value) for key, value in given.items()]


def _dtype_name(given: Any) -> str | None:
    """Of a string, a PyTorch or NumPy dtype, or a scalar type such as `numpy.float32` or `jax.numpy.bfloat16`."""
    if isinstance(given, type):
        return given.__name__ if hasattr(given, "dtype") else None
    named = isinstance(given, str) or any(kind.__name__ == "dtype" for kind in type(given).__mro__)
    return str(given) if named else None


def _constant(key: str, value: Any) -> tuple[str, object]:
    if (name := _dtype_name(value)) is not None:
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
