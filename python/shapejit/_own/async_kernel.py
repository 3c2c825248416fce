"""A kernel of your own that compiles in the background, while something else answers for it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from shapejit import _native
from shapejit._errors import ArgumentError, a_type
from shapejit._own.recipe import Path, Recipe, recipe_of
from shapejit._own.templates import Kernel


class AsyncKernel:
    """Made by `shapejit.compile_async`. Any thread may launch it."""

    __module__ = "shapejit"

    def __init__(self, recipe: Recipe, fallback: Callable[..., Any]) -> None:
        self._pending = _native.PendingTemplate(_native.Spec(*recipe[:-1]), recipe.device)
        self._recipe = recipe.anchored()
        self._fallback = fallback
        self._kernel: Kernel | None = None

    def __call__(self, *arguments: object, **launch: Any) -> Any:
        """Launch the kernel if it is ready, and else call the fallback. A stream that captures waits for the kernel."""
        if self._kernel is None and not self._pending.serves(arguments):
            return self._fallback(*arguments, **launch)
        return self.wait()(*arguments, **launch)

    def ready(self) -> bool:
        """Whether launches go to the kernel."""
        return self._kernel is not None or self._pending.ready()

    def wait(self) -> Kernel:
        """The kernel. This raises if it did not compile, whereas launches then keep to the fallback."""
        if self._kernel is None:
            self._kernel = Kernel(self._recipe, self._pending.wait())
        return self._kernel


def compile_async(
    source: str,
    entry: str,
    constants: Mapping[str, object] | None = None,
    *,
    fallback: Callable[..., Any],
    name: str = "",
    headers: Mapping[str, str] | None = None,
    include_paths: Iterable[Path] = (),
    options: Iterable[str] = (),
    arch_specific: bool = False,
    device: int | None = None,
) -> AsyncKernel:
    """Like `compile`, but returns at once. `fallback` is another kernel, or any function that takes its launches."""
    if not callable(fallback):
        raise ArgumentError(f"compile_async: fallback is {a_type(fallback)}, but must be a kernel or a function")
    recipe = recipe_of(source, entry, constants, name, headers, include_paths, options, arch_specific, device)
    return AsyncKernel(recipe, fallback)
