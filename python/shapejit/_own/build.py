"""Compiling a template for an architecture, which needs no GPU."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from shapejit import _native
from shapejit._errors import ArgumentError, a_type
from shapejit._own.recipe import Path, recipe_of


class Build(NamedTuple):
    """A cubin in the cache, and what its kernel takes of a multiprocessor."""

    name: str
    arch: str
    key: str
    path: str  # of its entry; empty if it could not be stored
    origin: str  # "compiled", "disk" or "bundle"
    bytes: int
    milliseconds: float
    registers: int  # of a thread
    shared_bytes: int  # static, of a block
    local_bytes: int  # a thread's stack
    spill_store_bytes: int
    spill_load_bytes: int


def build(
    source: str,
    entry: str,
    constants: Mapping[str, object] | None = None,
    *,
    arch: str,
    name: str = "",
    headers: Mapping[str, str] | None = None,
    include_paths: Iterable[Path] = (),
    options: Iterable[str] = (),
    arch_specific: bool = False,
) -> Build:
    """Put the cubin for `arch`, such as "sm_90", in the cache. The other arguments are those of `compile`."""
    if not isinstance(arch, str):
        raise ArgumentError(f"build: arch is {a_type(arch)}, but must be a str such as 'sm_90'")
    recipe = recipe_of(source, entry, constants, name, headers, include_paths, options, arch_specific, None)
    return Build(*_native.Spec(*recipe[:-1]).build(arch))
