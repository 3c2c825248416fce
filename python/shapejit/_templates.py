"""Your own templates: compiling them, and launching them on arrays."""

from __future__ import annotations

import operator
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from shapejit import _native
from shapejit._errors import ArgumentError, Error, a_type
from shapejit._group import Group

# The C++ type of a NumPy or ctypes number, both by the struct module's letters.
_LETTERS = dict(zip("?bhiBHIlqLQefd", "?iiiIIIqqQQffd", strict=True))
_INTEGER_RANGES = {"i": range(-(2**31), 2**31), "q": range(-(2**63), 2**63), "Q": range(2**64)}
_INCLUDE_OPTIONS = ("-I", "--include-path=")

# Of a pickled Kernel. A new field of _Recipe needs a default, and any other change a new number.
_PICKLE_VERSION = 1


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
        self._form = sizes, name

    def __reduce__(self) -> tuple[object, ...]:
        return Output, self._form


class _Recipe(NamedTuple):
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

    def anchored(self) -> _Recipe:
        """The same, for any working directory."""
        paths, options = _gather_include_paths(self.include_paths, self.options)
        try:
            folder = os.getcwdb()
        except FileNotFoundError:  # it was removed, so no header came from there
            return self
        return self._replace(include_paths=[os.path.join(folder, path) for path in paths], options=options)


class Kernel:
    """Made by `shapejit.compile`. Any thread may launch it, on any device.

    A pickle holds what it was compiled from, and loads or compiles that on first use. A copy is the kernel itself.
    """

    __module__ = "shapejit"

    def __init__(self, recipe: _Recipe) -> None:
        self._native: _native.Template | None = _native.compile(*recipe)
        self._recipe = recipe.anchored()

    def __getstate__(self) -> dict[str, Any]:
        return {"version": _PICKLE_VERSION, **self._recipe._asdict()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        fields = dict(state)
        version = fields.pop("version")
        if version != _PICKLE_VERSION or not fields.keys() <= set(_Recipe._fields):
            raise Error(
                f"Kernel: the pickle has version {version} and the fields {', '.join(fields)}, but shapejit "
                f"{_native.version} reads version {_PICKLE_VERSION} with {', '.join(_Recipe._fields)}; upgrade "
                "shapejit, or compile the kernel here"
            )
        self._native = None  # a worker that only passes it on needs no GPU
        self._recipe = _Recipe(**fields)

    def __copy__(self) -> Kernel:
        return self

    def __deepcopy__(self, memo: object) -> Kernel:
        return self

    def _loaded(self, arguments: tuple[object, ...] = ()) -> _native.Template:
        """If loading fails, the groups among a launch's `arguments` hear that this rank will not make it."""
        if self._native is None:
            try:
                self._native = _native.compile(*self._recipe)
            except BaseException:
                for argument in arguments:
                    if isinstance(argument, Group):
                        argument._native.refuse()
                raise
        return self._native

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
        native = self._native or self._loaded(arguments)
        return native.launch(arguments, grid, block, shared_bytes, cluster, dependent, strided)

    def occupancy(self, threads: int, shared_bytes: int = 0) -> int:
        """How many blocks of this size a multiprocessor holds at once."""
        return self._loaded().occupancy(threads, shared_bytes)

    @property
    def native_handle(self) -> int:
        """The CUfunction on the device that it was compiled for; 0 in the emulator."""
        return self._loaded().native_handle

    @property
    def source(self) -> str:
        """The text that the compiler sees: the constants, then the template."""
        return self._loaded().source


def compile(
    source: str,
    entry: str,
    constants: Mapping[str, object] | None = None,
    *,
    name: str = "",
    headers: Mapping[str, str] | None = None,
    include_paths: Iterable[str | bytes | os.PathLike[str] | os.PathLike[bytes]] = (),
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
    paths = [_path(path) for path in _list("include_paths", include_paths)]
    words = [os.fspath(word) if isinstance(word, os.PathLike) else word for word in _list("options", options)]
    if any(isinstance(word, str) and word.startswith(_INCLUDE_OPTIONS) and not word.isascii() for word in words):
        paths, words = _gather_include_paths(paths, words)  # an option is UTF-8 text, which a path need not be
    return Kernel(
        _Recipe(
            _text("source", source),
            _text("entry", entry),
            [(key, *_constant(key, value)) for key, value in _items("constants", constants)],
            _text("name", name),
            {key: _text(f"the header {key}", text) for key, text in _items("headers", headers)},
            paths,
            [_text("one of options", word) for word in words],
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
