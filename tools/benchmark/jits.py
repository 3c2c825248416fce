"""One small kernel, with its length compiled in, for each JIT. Each is imported only where it is timed."""

import importlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch

from benchmark.inputs import DEVICE

BLOCK = 256
FACTOR = 2.0
SOURCE = """
extern "C" __global__ void scale(const float* x, float* y, float by) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < N) y[i] = x[i] * by;
}"""

Launch = Callable[[], object]


class Jit(NamedTuple):
    version: str
    specialise: Callable[[Any, Any, int, int], Launch]  # of x, y, their length and the blocks
    upload: Callable[[Any], Any] = lambda array: torch.from_numpy(array).to(DEVICE)
    download: Callable[[Any], Any] = lambda tensor: tensor.cpu().numpy()


def of_shapejit() -> Jit:
    import shapejit

    def specialise(x: Any, y: Any, length: int, blocks: int) -> Launch:
        kernel = shapejit.compile(SOURCE, "scale", {"N": length})
        return lambda: kernel(x, y, FACTOR, grid=blocks, block=BLOCK)

    return Jit(shapejit.__version__, specialise)


def of_cupy() -> Jit:
    cupy = importlib.import_module("cupy")

    def specialise(x: Any, y: Any, length: int, blocks: int) -> Launch:
        kernel, by = cupy.RawKernel(f"constexpr int N = {length};{SOURCE}", "scale"), np.float32(FACTOR)
        return lambda: kernel((blocks,), (BLOCK,), (x, y, by))

    return Jit(cupy.__version__, specialise, cupy.asarray, cupy.asnumpy)


def of_triton() -> Jit:
    from benchmark import triton_kernel

    def specialise(x: Any, y: Any, length: int, blocks: int) -> Launch:
        kernel = triton_kernel.scale[(blocks,)]
        return lambda: kernel(x, y, FACTOR, length, BLOCK)

    return Jit(importlib.import_module("triton").__version__, specialise)


JITS = {"shapejit": of_shapejit, "cupy": of_cupy, "triton": of_triton}
