"""Where a patch's kernels can run."""

import torch
from torch import Tensor
from torch.nn import Module

from shapejit import Error, _native


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _emulates() -> bool:
    return _native.emulates()


def kernels_reach(tensor: Tensor) -> bool:
    return tensor.is_cuda or (tensor.is_cpu and _emulates())


def probing_device(model: Module, operator: str) -> torch.device:
    """The model may still be on the CPU when it is patched."""
    if _native.emulates():
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise Error(f"patch: PyTorch finds no CUDA device, so {operator} could serve none of the model's calls")
    return next((each.device for each in model.parameters() if each.is_cuda), torch.device("cuda"))
