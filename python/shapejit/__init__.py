"""Shape-specialised CUDA kernels for PyTorch, CuPy and JAX."""

import importlib
from typing import TYPE_CHECKING

from shapejit import _native
from shapejit._cuda_arrays import CudaArray
from shapejit._errors import ArgumentError, Error
from shapejit._group import Group
from shapejit._ops.collectives import all_gather, reduce_scatter
from shapejit._ops.fill_holes import fill_holes
from shapejit._ops.gather_linear import gather_linear
from shapejit._ops.hyena_conv import hyena_conv
from shapejit._ops.hyena_mixer import hyena_mixer
from shapejit._ops.masks import gather_masks, mask_iou, nms_masks, suppress_masks
from shapejit._ops.resized_masks import render_masks, suppress_shrunken
from shapejit._ops.rope_index import rope_index
from shapejit._own.async_kernel import AsyncKernel, compile_async
from shapejit._own.build import Build, build
from shapejit._own.defined import DefinedOperator, operator
from shapejit._own.templates import Kernel, Output, compile
from shapejit._own.tensor_map import TensorMap, make_tensor_map
from shapejit._own.tuning import tune, tuned

__all__ = [
    "ArgumentError",
    "AsyncKernel",
    "Build",
    "CudaArray",
    "DefinedOperator",
    "Error",
    "Group",
    "Kernel",
    "Output",
    "TensorMap",
    "all_gather",
    "build",
    "check",
    "compile",
    "compile_async",
    "fill_holes",
    "gather_linear",
    "gather_masks",
    "hyena_conv",
    "hyena_mixer",
    "make_tensor_map",
    "mask_iou",
    "nms_masks",
    "operator",
    "reduce_scatter",
    "render_masks",
    "rope_index",
    "stats",
    "suppress_masks",
    "suppress_shrunken",
    "tune",
    "tuned",
    "wait_for_compiles",
]
__version__: str = _native.version

if TYPE_CHECKING:
    from shapejit import compat as compat
    from shapejit import nn as nn
    from shapejit import ops as ops
else:

    def __getattr__(name: str) -> object:
        """The modules that import PyTorch load on first use, which may be while torch.compile traces."""
        if name in ("compat", "nn", "ops"):
            return importlib.import_module(f"shapejit.{name}")
        raise AttributeError(f"module 'shapejit' has no attribute {name!r}")


def check() -> None:
    """Wait for the current stream, and raise what the device found in calls there."""
    _native.check()


def stats() -> dict[str, int]:
    """This process's counts of "compiles", "disk_hits", "bundle_hits" and "generic_launches"."""
    return _native.stats()


def wait_for_compiles() -> None:
    """Wait until nothing compiles in the background. Each shape's next calls then load its exact plan."""
    _native.wait_for_compiles()
