"""How the native module gets at the arrays of CuPy, JAX and NumPy. It reads PyTorch's tensors by itself.

Nothing here imports a library: a program that has one of its arrays has done so.
"""

from __future__ import annotations

import mmap
import sys
from typing import Any

from shapejit._errors import ArgumentError


class _Adapter:
    array_type: str
    immutable = False

    def __init__(self) -> None:
        self._module_name, self._class_name = self.array_type.split(".")

    @property
    def module(self) -> Any:
        return sys.modules.get(self._module_name)

    def imported(self) -> bool:
        return hasattr(self.module, self._class_name)

    def owns(self, value: object) -> bool:
        return isinstance(value, getattr(self.module, self._class_name, ()))

    def stream(self, device: int) -> int:
        """The handle of the current stream on that GPU."""
        return 0

    def result(self, array: Any) -> Any:
        """What the caller gets for an array that `empty` made."""
        return array


class _NumPy(_Adapter):
    array_type = "numpy.ndarray"

    def export(self, array: Any) -> object:
        owner = array
        while isinstance(owner, self.module.ndarray):
            owner = owner.base
        if isinstance(owner, mmap.mmap) and owner.closed:
            raise BufferError("the file that it maps was closed; map it again")
        try:
            return array.__dlpack__(max_version=(1, 0))
        except TypeError:  # before NumPy 2.1, which cannot export what is read-only
            return array.__dlpack__()

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str) -> Any:
        return self.module.empty(shape, dtype)

    def beside(self, like: Any, array: Any) -> Any:
        return array


class _CuPy(_Adapter):
    array_type = "cupy.ndarray"

    def export(self, array: Any) -> object:
        if not array.flags.c_contiguous and any(stride % array.itemsize for stride in array.strides):
            raise BufferError("its strides are not whole elements; pass a copy")  # CuPy would round them
        return array.__dlpack__(stream=-1)  # no waiting: the call goes on the current stream

    def stream(self, device: int) -> int:
        return int(self.module.cuda.get_current_stream(device).ptr)

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str) -> Any:
        with like.device:
            return self.module.empty(shape, dtype)

    def beside(self, like: Any, array: Any) -> Any:
        with like.device:
            return self.module.asarray(array)


class _Jax(_Adapter):
    """JAX has no current stream, and frees a buffer as soon as its own work on it is queued. So a call waits twice: for
    its arrays to be ready, and for its kernels to finish. It writes only arrays that nobody else has seen yet."""

    array_type = "jax.Array"
    immutable = True

    def export(self, array: Any) -> object:
        if isinstance(array, self.module.core.Tracer):
            raise BufferError("it is a tracer, which has no memory; call shapejit outside jax.jit, grad and vmap")
        if array.is_deleted():
            raise BufferError("it was deleted, or donated to a jitted function; pass that function's result, or a copy")
        if len(array.sharding.device_set) > 1:
            raise BufferError("it is on several devices; pass one of its addressable_shards' data")
        return array.__dlpack__(stream=None)  # waits for the array, without the GIL

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str) -> Any:
        jax = self.module
        (device,) = like.devices()
        with jax.ensure_compile_time_eval(), jax.enable_x64(True), jax.default_device(device):
            made = jax.numpy.zeros(shape or 1, dtype).reshape(shape)  # a scalar might share a constant's memory
            return jax.device_put(made, device) if like.committed else made

    def beside(self, like: Any, array: Any) -> Any:
        jax = self.module
        with jax.ensure_compile_time_eval(), jax.enable_x64(True):
            return jax.device_put(array, *like.devices())

    def result(self, array: Any) -> Any:
        """Narrows a 64-bit array unless the program has enabled those, as JAX's own functions do."""
        jax = self.module
        usual = jax.dtypes.canonicalize_dtype(array.dtype)
        if usual == array.dtype:
            return array
        with jax.ensure_compile_time_eval(), jax.enable_x64(True), jax.default_device(*array.devices()):
            narrow = array.astype(usual)
            if usual.kind == "i" and not (narrow.astype(array.dtype) == array).all():
                raise ArgumentError("a result does not fit JAX's 32-bit integers; set jax_enable_x64")
            return narrow


# CuPy is first: the native module falls back on its stream.
ADAPTERS = (_CuPy(), _Jax(), _NumPy())
