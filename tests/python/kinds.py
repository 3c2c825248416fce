"""Moving NumPy arrays into each array library and back, where the kernels can reach them."""

import ctypes
import os
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest
import torch

import shapejit

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # other tests need the GPU's memory too
os.environ.setdefault("JAX_NUM_CPU_DEVICES", "2")

CUPY = pytest.param("cupy", marks=pytest.mark.gpu)


class Foreign:
    """Offers only the interface of a GPU's array, or for the emulator that of a NumPy array, with `changes` to it."""

    def __init__(self, array, **changes):
        self.array, self.changes = array, changes

    @property
    def __cuda_array_interface__(self):
        on_host = isinstance(self.array, np.ndarray)
        return (self.array.__array_interface__ if on_host else self.array.__cuda_array_interface__) | self.changes

    def __getitem__(self, index):
        return Foreign(self.array[index], **self.changes)


def numpy_from_interface(array, device):
    if device == "cuda":
        return pytest.importorskip("cupy").asarray(array).get()
    if isinstance(array, Foreign):
        return array.array.copy()
    entries = array.__cuda_array_interface__
    size = np.dtype(entries["typestr"]).itemsize * int(np.prod(entries["shape"]))
    return np.frombuffer(ctypes.string_at(entries["data"][0], size), entries["typestr"]).reshape(entries["shape"])


class Kind(NamedTuple):
    name: str
    array_type: type | tuple[type, ...]
    put: Callable
    to_numpy: Callable

    def get(self, array):
        assert isinstance(array, self.array_type)
        return self.to_numpy(array)


def kind_named(name, device):
    if name == "torch":
        return Kind(name, torch.Tensor, lambda array: torch.tensor(array, device=device), lambda t: t.cpu().numpy())
    if name == "numpy":
        if device != "cpu":
            pytest.skip("NumPy needs the emulator")
        return Kind(name, np.ndarray, np.array, np.array)
    if name == "interface":
        put = kind_named("numpy" if device == "cpu" else "cupy", device).put
        types = Foreign, shapejit.CudaArray
        return Kind(name, types, lambda array: Foreign(put(array)), lambda array: numpy_from_interface(array, device))
    library = pytest.importorskip(name)
    if name == "cupy":
        return Kind(name, library.ndarray, library.asarray, library.asnumpy)
    place = library.devices("cpu" if device == "cpu" else "gpu")[0]
    return Kind(name, library.Array, lambda array: library.device_put(np.array(array), place), np.array)
