"""Describing an array to the copy engine of sm_90 and later."""

import operator
from collections.abc import Iterable

from shapejit import _native
from shapejit._errors import ArgumentError

_SWIZZLES = (0, 32, 64, 128)  # in the order of shapejit::Swizzle


class TensorMap(bytes):
    """The bytes of a CUtensorMap, for a `const __grid_constant__` parameter. It keeps its array alive."""

    __module__ = "shapejit"

    array: object


def make_tensor_map(array: object, box: Iterable[int], swizzle: int = 0) -> TensorMap:
    """Describe `array` in tiles of `box`, outermost axis first. `swizzle` is 0, 32, 64 or 128 bytes."""
    try:
        sides = [operator.index(side) for side in box]
    except TypeError:
        sides = [0]
    if not all(0 < side < 2**63 for side in sides):
        raise ArgumentError(f"make_tensor_map: box is {box!r}, but must be a tuple of sizes")
    if swizzle not in _SWIZZLES:
        raise ArgumentError(f"make_tensor_map: swizzle is {swizzle!r}, but must be 0, 32, 64 or 128")
    made = TensorMap(_native.make_tensor_map(array, sides, _SWIZZLES.index(swizzle)))
    made.array = array
    return made
