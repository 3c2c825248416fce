"""Your own templates: compiling them, and launching them on arrays."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from shapejit import _native
from shapejit._errors import ArgumentError, Error
from shapejit._group import Group
from shapejit._own.recipe import Path, Recipe, device_index, dtype_name, recipe_of

# Of a pickled Kernel. A new field of Recipe needs a default, and any other change a new number.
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
        if (name := dtype_name(dtype)) is None:
            raise ArgumentError(f"Output: dtype is {dtype!r}, but must be an array's dtype, or a name such as 'f32'")
        super().__init__(sizes, name)
        self._form = sizes, name

    def __reduce__(self) -> tuple[object, ...]:
        return Output, self._form


def _load(recipe: Recipe) -> _native.Template:
    return _native.Template(_native.Spec(*recipe[:-1]), recipe.device)


class Kernel:
    """Made by `shapejit.compile`. Any thread may launch it, on any device.

    A pickle holds what it was compiled from, and loads or compiles that on first use. A copy is the kernel itself.
    """

    __module__ = "shapejit"

    def __init__(self, recipe: Recipe, loaded: _native.Template | None = None) -> None:
        self._native: _native.Template | None = loaded or _load(recipe)
        self._recipe = recipe.anchored()

    def __getstate__(self) -> dict[str, Any]:
        return {"version": _PICKLE_VERSION, **self._recipe._asdict()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        fields = dict(state)
        version = fields.pop("version")
        if version != _PICKLE_VERSION or not fields.keys() <= set(Recipe._fields):
            raise Error(
                f"Kernel: the pickle has version {version} and the fields {', '.join(fields)}, but shapejit "
                f"{_native.version} reads version {_PICKLE_VERSION} with {', '.join(Recipe._fields)}; upgrade "
                "shapejit, or compile the kernel here"
            )
        self._native = None  # a worker that only passes it on needs no GPU
        self._recipe = Recipe(**fields)

    def __copy__(self) -> Kernel:
        return self

    def __deepcopy__(self, memo: object) -> Kernel:
        return self

    def _loaded(self, arguments: tuple[object, ...] = ()) -> _native.Template:
        """If loading fails, the groups among a launch's `arguments` hear that this rank will not make it."""
        if self._native is None:
            try:
                self._native = _load(self._recipe)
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
        cooperative: bool = False,
    ) -> Any:
        """Launch on the arrays' device and current stream, and return None, the one `Output`, or a tuple of them.

        A pointer takes an array, an `Output`, a `ctypes.c_void_p` or None. A struct takes its bytes: `bytes`, or a
        ctypes or NumPy value. `shapejit::Peers` takes a `Group`, whose ranks must all launch with the same grid. Arrays
        must be contiguous, unless `strided` says that the kernel knows their strides.
        """
        native = self._native or self._loaded(arguments)
        return native.launch(arguments, grid, block, shared_bytes, cluster, dependent, strided, cooperative)

    def write(self, name: str, value: object, *, device: int | None = None) -> None:
        """Set a whole `__constant__` or `__device__` variable to the bytes of an array, or of a ctypes or NumPy value.

        Each device has its own; `device` is by default the one it was compiled for. This waits for the current stream.
        """
        self._loaded().write(_variable(name), value, device_index("write", device))

    def read(self, name: str, *, device: int | None = None) -> bytes:
        """The bytes of such a variable, once the current stream's work is done."""
        return self._loaded().read(_variable(name), device_index("read", device))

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
    include_paths: Iterable[Path] = (),
    options: Iterable[str] = (),
    arch_specific: bool = False,
    device: int | None = None,
) -> Kernel:
    """Declare `constants`, compile the `__global__` function `entry` of `source`, or find it in the cache, and load it.

    A bool, an int or a float becomes a `constexpr` bool, int (wider if need be) or double, a NumPy or ctypes number one
    of its own type, and a dtype or its name an alias. This hashes the source, so call it once and keep the kernel.
    `device` is the index of the GPU to load it on first, by default the current one.
    """
    return Kernel(recipe_of(source, entry, constants, name, headers, include_paths, options, arch_specific, device))


def _variable(name: object) -> str:
    if not isinstance(name, str):
        raise ArgumentError(f"the variable's name is {name!r}, but must be a str")
    return name
