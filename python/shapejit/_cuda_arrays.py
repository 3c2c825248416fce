"""Versions 2 and 3 of `__cuda_array_interface__`: reading it for the native module, and offering it for results."""

from __future__ import annotations

import operator
from collections.abc import Mapping
from typing import Any, NamedTuple, NoReturn

_LEGACY_STREAM = 1
_MOST_BYTES = 2**62

# The interface has no code for the last three. They are bare bytes there, and only the array's `dtype` tells them.
_TYPESTRS = {
    "bool": "|b1",
    "int8": "|i1",
    "uint8": "|u1",
    **{f"{kind}{8 * size}": f"<{kind[0]}{size}" for kind in ("int", "uint", "float") for size in (2, 4, 8)},
    "complex64": "<c8",
    "complex128": "<c16",
    "bfloat16": "<V2",
    "float8_e4m3fn": "|V1",
    "float8_e5m2": "|V1",
}
_SIZES = {name: int(typestr[2:]) for name, typestr in _TYPESTRS.items()}
_NAMES = {order + typestr[1:]: name for name, typestr in _TYPESTRS.items() for order in "<|=" if "V" not in typestr}


class Layout(NamedTuple):
    address: int
    read_only: bool
    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in elements
    stream: int


class CudaArray:
    """What a call returns for arrays that offer only `__cuda_array_interface__`. It is contiguous, and offers the same.

    `cupy.asarray`, `torch.as_tensor` and `numba.cuda.as_cuda_array` take it without a copy, and keep it alive.
    """

    __module__ = "shapejit"

    def __init__(self, address: int, shape: tuple[int, ...], dtype: str, stream: int, memory: object) -> None:
        self._layout = Layout(address, False, dtype, shape, _dense(shape), stream)
        self._memory = memory

    @property
    def shape(self) -> tuple[int, ...]:
        return self._layout.shape

    @property
    def dtype(self) -> str:
        """NumPy's name, as "float32"."""
        return self._layout.dtype

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return {
            "version": 3,
            "shape": self.shape,
            "typestr": _TYPESTRS[self.dtype],
            "data": (0 if 0 in self.shape else self._layout.address, False),
            "strides": None,
            "stream": self._layout.stream or None,
        }

    def __reduce__(self) -> NoReturn:
        raise TypeError("a shapejit.CudaArray cannot be copied or pickled; convert it to a library's array first")

    def __repr__(self) -> str:
        return f"<shapejit.CudaArray {list(self.shape)} of {self.dtype}>"


def offers_interface(value: object) -> bool:
    """A property is not evaluated here, so that what it raises is told of the argument."""
    return hasattr(type(value), "__cuda_array_interface__") or hasattr(value, "__cuda_array_interface__")


def layout_of(array: Any) -> Layout:
    """Raises with the reason if the array cannot be used."""
    if type(array) is CudaArray:
        return array._layout
    entries = array.__cuda_array_interface__
    if not isinstance(entries, Mapping):
        raise TypeError(f"it is {entries!r}, but must be a dict")
    if entries.get("version") not in (2, 3):
        _refuse(entries, "version", "2 or 3")
    if entries.get("mask") is not None:
        raise ValueError("it has a mask; fill the invalid elements, and pass the result")
    dtype, shape = _dtype(entries, array), _integers(entries, "shape")
    size, dense = _SIZES[dtype], _dense(shape)
    if shape and (min(shape) < 0 or dense[0] * max(shape[0], 1) * size > _MOST_BYTES):
        _refuse(entries, "shape", "the sizes of an array that can exist")
    address, read_only = _data(entries, size, 0 in shape)
    strides = dense if entries.get("strides") is None else _strides(entries, shape, size)
    return Layout(address, read_only, dtype, shape, strides, _stream(entries))


def _refuse(entries: Mapping[str, Any], key: str, wanted: str) -> NoReturn:
    raise ValueError(f"{key} is {repr(entries[key]) if key in entries else 'missing'}, but must be {wanted}")


def _dense(shape: tuple[int, ...]) -> tuple[int, ...]:
    strides = [1] * len(shape)
    for axis in range(len(shape) - 1, 0, -1):
        strides[axis - 1] = strides[axis] * (shape[axis] or 1)
    return tuple(strides)


def _integers(entries: Mapping[str, Any], key: str) -> tuple[int, ...]:
    try:
        return tuple(map(operator.index, entries[key]))
    except (KeyError, TypeError):
        _refuse(entries, key, "a tuple of integers")


def _dtype(entries: Mapping[str, Any], array: object) -> str:
    typestr = str(entries.get("typestr"))
    if typestr in _NAMES:
        return _NAMES[typestr]
    name = str(getattr(array, "dtype", "")).rpartition(".")[2]
    if name not in _TYPESTRS or typestr not in (order + _TYPESTRS[name][1:] for order in "<|="):
        _refuse(entries, "typestr", "a little-endian number's, as '<f4', or '<V2' with a dtype attribute of bfloat16")
    return name


def _data(entries: Mapping[str, Any], size: int, is_empty: bool) -> tuple[int, bool]:
    try:
        given, read_only = entries["data"]
        address = operator.index(given)
    except (KeyError, TypeError, ValueError):
        _refuse(entries, "data", "a pair of an address and a read-only flag")
    if not 0 <= address < 2**64 or address % size != 0 or (address == 0 and not is_empty):
        _refuse(entries, "data", f"at an address that is not null, and a multiple of {size}")
    return address, bool(read_only)


def _strides(entries: Mapping[str, Any], shape: tuple[int, ...], size: int) -> tuple[int, ...]:
    given = _integers(entries, "strides")
    if len(given) != len(shape):
        _refuse(entries, "strides", f"None, or one for each of the {len(shape)} axes")
    stepped = [stride if count > 1 else 0 for stride, count in zip(given, shape, strict=True)]
    if any(stride % size != 0 or abs(stride) > _MOST_BYTES for stride in stepped):
        _refuse(entries, "strides", f"counts of bytes that are multiples of {size}")
    return tuple([stride // size for stride in stepped])


def _stream(entries: Mapping[str, Any]) -> int:
    """Numba and PyTorch name none while their work on the legacy stream is under way, so that stands in for none."""
    stream = entries.get("stream")
    if stream is None:
        return _LEGACY_STREAM
    if not isinstance(stream, int) or not 0 < stream < 2**64:
        _refuse(entries, "stream", "None, 1 for the legacy default stream, 2 for the per-thread one, or a handle")
    return stream
