"""The mixer by cuDNN's Hyena kernels, as cudnn_subquadratic_ops.h of release 9.29 declares them.

They take channels first and a filter for each channel. The filters are laid out so before the timing.
"""

import ctypes
import os
from functools import cache

import torch
from torch import Tensor
from torch.nn.functional import pad

from benchmark.compiling import compiled_ahead
from benchmark.mixer import formulas
from benchmark.mixer.work import Arguments, for_channels

VARIABLE = "CUDNN_EXT_LIBRARY"  # PyTorch pins an older cuDNN, so this library is installed somewhere else
BFLOAT16 = 9
SHORTEST_TRANSFORM, LONGEST_MEDIUM_TRANSFORM = 128, 16384


@cache
def library() -> ctypes.CDLL:
    try:
        return ctypes.CDLL(os.environ.get(VARIABLE, "libcudnn_ext.so.9"))
    except OSError as error:
        raise OSError(f"libcudnn_ext.so.9 of cuDNN 9.29 is not installed, or {VARIABLE} misses it: {error}") from None


def _check(name: str, status: int) -> None:
    if status:
        raise RuntimeError(f"{name} returned the cudnnStatus_t {status}")


def launch(name: str, *arguments: Tensor | int | ctypes.c_size_t) -> None:
    assert all(each.is_contiguous() for each in arguments if isinstance(each, Tensor))
    passed = [ctypes.c_void_p(each.data_ptr()) if isinstance(each, Tensor) else each for each in arguments]
    _check(name, getattr(library(), name)(ctypes.c_void_p(torch.cuda.current_stream().cuda_stream), *passed))


def buffer_sizes(*sizes: int) -> list[ctypes.c_size_t]:
    name, found = "cudnnLongFFTCausalConv1dGetBufferSizes", [ctypes.c_size_t(), ctypes.c_size_t()]
    _check(name, getattr(library(), name)(*sizes, *map(ctypes.byref, found)))
    return found


def _transposed(z: Tensor) -> Tensor:
    return z.mT.contiguous()


class BackToBack:
    """The featurizer, the gates and the filter in one kernel."""

    def __init__(self, given: Arguments) -> None:
        assert given.taps is not None
        self.given = given
        self.newest_last = for_channels(given.taps, len(given.skip)).flip(1)
        self.input = _transposed(given.z)
        self.kernel(self.input)  # compiles it
        self._transposed = compiled_ahead(_transposed, given.z)

    def kernel(self, x: Tensor) -> Tensor:
        featurizer, skip = self.given.featurizer, self.given.skip
        sizes = len(x), len(skip), x.shape[2]
        ungated, y = x.new_empty(sizes), x.new_empty(sizes)
        tensors = x, featurizer, self.newest_last, skip, ungated, y
        launch(
            "cudnnB2BCausalConv1dForward", *tensors, *sizes, featurizer.shape[1], self.newest_last.shape[1], BFLOAT16
        )
        return y

    def __call__(self, z: Tensor) -> Tensor:
        return self.kernel(self._transposed(z)).mT


def _featurized_to(size: int, z: Tensor, featurizer: Tensor) -> tuple[Tensor, Tensor]:
    gate, u = formulas.featurized(z, featurizer)
    return gate, pad(u, (0, size - u.shape[2])).contiguous()


def _gated(gate: Tensor, y: Tensor, u: Tensor, skip: Tensor) -> Tensor:
    return formulas.gated(gate, y[..., : gate.shape[2]], u[..., : gate.shape[2]], skip)


class ByTransforms:
    """Only the convolution, and only of a power of two, so torch.compile fuses what comes before and after."""

    def __init__(self, given: Arguments) -> None:
        assert given.log_poles is not None
        assert given.residues is not None
        batch, length, _ = given.z.shape
        self.given, self.size = given, max(1 << (length - 1).bit_length(), SHORTEST_TRANSFORM)
        self.taps = formulas.expanded(given.log_poles, given.residues, self.size).to(given.z.dtype)
        torch.cuda.empty_cache()  # other processes prepare on the same GPU
        self.input = given.z.new_empty(batch, len(given.skip), self.size).normal_()
        y = self.kernel(self.input)  # compiles it
        self._featurized_to = compiled_ahead(_featurized_to, self.size, given.z, given.featurizer)
        self._gated = compiled_ahead(_gated, y.new_empty(*y.shape[:2], length), y, self.input, given.skip)

    def kernel(self, u: Tensor) -> Tensor:
        y, sizes = torch.empty_like(u), (*u.shape, self.size, BFLOAT16)
        if self.size <= LONGEST_MEDIUM_TRANSFORM:
            launch("cudnnFFTCausalConv1dForward", u, self.taps, y, *sizes)
        else:
            work_size, reserve_size = buffer_sizes(*sizes)
            work, reserve = (u.new_empty(each.value, dtype=torch.uint8) for each in (work_size, reserve_size))
            launch("cudnnLongFFTCausalConv1dForward", u, self.taps, y, *sizes, work, work_size, reserve, reserve_size)
        return y

    def __call__(self, z: Tensor) -> Tensor:
        gate, u = self._featurized_to(self.size, z, self.given.featurizer)
        y: Tensor = self._gated(gate, self.kernel(u), u, self.given.skip)
        return y


def mixer_for(given: Arguments) -> BackToBack | ByTransforms:
    return ByTransforms(given) if given.taps is None else BackToBack(given)
