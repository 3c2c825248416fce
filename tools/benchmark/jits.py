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
    allocating: Callable[[Any, int, int], dict[str, Launch]]  # of x: calls that also make y, as an operator's does
    upload: Callable[[Any], Any] = lambda array: torch.from_numpy(array).to(DEVICE)
    download: Callable[[Any], Any] = lambda tensor: tensor.cpu().numpy()


def of_shapejit() -> Jit:
    import shapejit

    def specialise(x: Any, y: Any, length: int, blocks: int) -> Launch:
        kernel = shapejit.compile(SOURCE, "scale", {"N": length})
        return lambda: kernel(x, y, FACTOR, grid=blocks, block=BLOCK)

    def allocating(x: Any, _length: int, _blocks: int) -> dict[str, Launch]:
        source = SOURCE.replace("float* y, float by", "float by, float* y")
        signature, grid = "x: f32[N], by: float -> y: f32[N]", f"cdiv(N, {BLOCK})"
        scale = shapejit.operator("benchmark.scale", signature, source=source, entry="scale", grid=grid, block=BLOCK)
        shards, weight = x.new_ones(4, 12, 32), x.new_ones(56, 128)
        return {"operator": lambda: scale(x, FACTOR), "built_in": lambda: shapejit.gather_linear(shards, weight)}

    return Jit(shapejit.__version__, specialise, allocating)


def of_cupy() -> Jit:
    cupy = importlib.import_module("cupy")

    def specialise(x: Any, y: Any, length: int, blocks: int) -> Launch:
        kernel, by = cupy.RawKernel(f"constexpr int N = {length};{SOURCE}", "scale"), np.float32(FACTOR)
        return lambda: kernel((blocks,), (BLOCK,), (x, y, by))

    def allocating(x: Any, length: int, blocks: int) -> dict[str, Launch]:
        kernel, by = cupy.RawKernel(f"constexpr int N = {length};{SOURCE}", "scale"), np.float32(FACTOR)
        return {"launch": lambda: kernel((blocks,), (BLOCK,), (x, cupy.empty_like(x), by))}

    return Jit(cupy.__version__, specialise, allocating, cupy.asarray, cupy.asnumpy)


def of_triton() -> Jit:
    from benchmark import triton_kernel

    def specialise(x: Any, y: Any, length: int, blocks: int) -> Launch:
        kernel = triton_kernel.scale[(blocks,)]
        return lambda: kernel(x, y, FACTOR, length, BLOCK)

    def allocating(x: Any, length: int, blocks: int) -> dict[str, Launch]:
        kernel = triton_kernel.scale[(blocks,)]
        return {"launch": lambda: kernel(x, torch.empty_like(x), FACTOR, length, BLOCK)}

    return Jit(importlib.import_module("triton").__version__, specialise, allocating)


JITS = {"shapejit": of_shapejit, "cupy": of_cupy, "triton": of_triton}
