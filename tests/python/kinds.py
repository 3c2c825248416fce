"""Moving NumPy arrays into each array library and back, where the kernels can reach them."""

import os
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest
import torch

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # other tests need the GPU's memory too
os.environ.setdefault("JAX_NUM_CPU_DEVICES", "2")

CUPY = pytest.param("cupy", marks=pytest.mark.gpu)


class Kind(NamedTuple):
    name: str
    array_type: type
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
    library = pytest.importorskip(name)
    if name == "cupy":
        return Kind(name, library.ndarray, library.asarray, library.asnumpy)
    place = library.devices("cpu" if device == "cpu" else "gpu")[0]
    return Kind(name, library.Array, lambda array: library.device_put(np.array(array), place), np.array)
