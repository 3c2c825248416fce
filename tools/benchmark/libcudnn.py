"""cuDNN's convolutions, as cudnn_subquadratic_ops.h of release 9.29 declares them.

They take bf16, channels first, and a filter for each channel.
"""

import ctypes
import os
from functools import cache

import torch
from torch import Tensor
from torch.nn.functional import pad

VARIABLE = "CUDNN_EXT_LIBRARY"  # PyTorch pins an older cuDNN, so this library is installed somewhere else
FLOAT, BFLOAT16, NO_ACTIVATION = 0, 9, 0
DIRECT_SIZES = (*range(2, 9), 16, 32, 64, 128, 256)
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


class Direct:
    def __init__(self, taps: Tensor, length: int) -> None:
        self.size, self.newest_last, self.bias = length, taps.flip(1).contiguous(), taps.new_zeros(len(taps))

    def forward(self, u: Tensor) -> Tensor:
        y, sizes = torch.empty_like(u), (*u.shape, self.newest_last.shape[1], BFLOAT16)
        launch("cudnnCausalConv1dForward", u, self.newest_last, self.bias, y, *sizes, NO_ACTIVATION)
        return y

    def backward(self, u: Tensor, of_y: Tensor) -> tuple[Tensor, Tensor]:
        """The gradients of `u` and of the taps."""
        of_u, sizes = torch.empty_like(u), (*u.shape, self.newest_last.shape[1], BFLOAT16, FLOAT)
        sums = [torch.zeros_like(each, dtype=torch.float32) for each in (self.newest_last, self.bias)]
        launch("cudnnCausalConv1dBackward", u, self.newest_last, self.bias, of_y, of_u, *sums, *sizes, NO_ACTIVATION)
        return of_u, sums[0].flip(1)


class Transforms:
    """Only of a power of two, so `u` must be padded to `size`."""

    def __init__(self, taps: Tensor, length: int) -> None:
        self.size = max(1 << (length - 1).bit_length(), SHORTEST_TRANSFORM)
        self.taps = pad(taps, (0, self.size - taps.shape[1]))
        self._buffers: list[Tensor | ctypes.c_size_t] = []  # a long transform's backward pass reads its forward's

    def forward(self, u: Tensor) -> Tensor:
        y, sizes = torch.empty_like(u), (*u.shape, self.size, BFLOAT16)
        if self.size <= LONGEST_MEDIUM_TRANSFORM:
            launch("cudnnFFTCausalConv1dForward", u, self.taps, y, *sizes)
            return y
        if not self._buffers:
            for each in buffer_sizes(*sizes):
                self._buffers += u.new_empty(each.value, dtype=torch.uint8), each
        launch("cudnnLongFFTCausalConv1dForward", u, self.taps, y, *sizes, *self._buffers)
        return y

    def backward(self, u: Tensor, of_y: Tensor) -> tuple[Tensor, Tensor]:
        found, sizes = (torch.empty_like(u), torch.empty_like(self.taps)), (*u.shape, self.size, BFLOAT16)
        if self.size <= LONGEST_MEDIUM_TRANSFORM:
            launch("cudnnFFTCausalConv1dBackward", u, self.taps, of_y, *found, *sizes)
        else:
            launch("cudnnLongFFTCausalConv1dBackward", of_y, *found, *sizes, *self._buffers)
        return found


def convolution(taps: Tensor, length: int) -> Direct | Transforms:
    """`taps` has lag 0 first."""
    return Direct(taps, length) if taps.shape[1] in DIRECT_SIZES else Transforms(taps, length)
