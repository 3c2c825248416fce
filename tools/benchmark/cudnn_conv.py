"""hyena_conv by cuDNN, forward and backward, with the gates on either side fused by torch.compile.

Its filters are laid out beforehand, its result and that one's gradient keep their channels first, and its backward pass
gets `u` and the convolution from the forward one. shapejit has none of these favours.
"""

import torch
from torch import Tensor
from torch.nn.functional import pad

from benchmark import libcudnn
from benchmark.baselines import for_each_channel
from benchmark.compiling import compiled_ahead


def _product(size: int, a: Tensor, b: Tensor) -> Tensor:
    return pad(a * b, (0, size - a.shape[2]))


def _ungated(length: int, convolved: Tensor, u: Tensor, bias: Tensor) -> Tensor:
    return (convolved + u * bias.to(u.dtype)[:, None])[..., :length]


def _gated(x1: Tensor, convolved: Tensor, u: Tensor, bias: Tensor) -> Tensor:
    return x1 * _ungated(x1.shape[2], convolved, u, bias)


def _through_gate(incoming: Tensor, x1: Tensor, convolved: Tensor, u: Tensor, bias: Tensor) -> tuple[Tensor, ...]:
    """The gradients of `x1`, of the convolution and of `bias`."""
    of_y = _product(u.shape[2], incoming, x1)
    return _gated(incoming, convolved, u, bias), of_y, (of_y * u).sum((0, 2), dtype=torch.float32)


def _through_product(of_u: Tensor, of_y: Tensor, bias: Tensor, x2: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
    whole = _ungated(x2.shape[2], of_u, of_y, bias)
    return whole * v, whole * x2


class CudnnConv:
    def __init__(self, x1: Tensor, x2: Tensor, v: Tensor, h: Tensor, bias: Tensor, groups: int, group_dim: int) -> None:
        self.bias, self.groups, self.taps = bias, groups, h.shape[1]
        self.convolution = libcudnn.convolution(for_each_channel(h, group_dim).to(x1.dtype), x1.shape[2])
        u = _product(self.convolution.size, x2, v)
        y = self.convolution.forward(u)  # these two compile cuDNN's kernels
        self.convolution.backward(u, y)
        self._product = compiled_ahead(_product, self.convolution.size, x2, v)
        self._gated = compiled_ahead(_gated, x1, y, u, bias)
        self._through_gate = compiled_ahead(_through_gate, x2, x1, y, u, bias)
        self._through_product = compiled_ahead(_through_product, u, y, bias, x2, v)

    def forward(self, x1: Tensor, x2: Tensor, v: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The result, the convolution and `u`."""
        u = self._product(self.convolution.size, x2, v)
        y = self.convolution.forward(u)
        return self._gated(x1, y, u, self.bias), y, u

    def both_ways(self, x1: Tensor, x2: Tensor, v: Tensor, incoming: Tensor) -> tuple[Tensor, ...]:
        """The result, then the gradients of `x1`, `x2`, `v`, `h` and `bias`."""
        result, y, u = self.forward(x1, x2, v)
        of_x1, of_y, of_bias = self._through_gate(incoming, x1, y, u, self.bias)
        of_u, of_taps = self.convolution.backward(u, of_y)
        if self.groups < len(of_taps):
            of_taps = of_taps.unflatten(0, (self.groups, -1)).sum(1)
        of_x2, of_v = self._through_product(of_u, of_y, self.bias, x2, v)
        return result.mT, of_x1, of_x2, of_v, of_taps[:, : self.taps], of_bias
