"""The mixer by cuDNN's Hyena kernels. The filters are laid out for them before the timing."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from benchmark import libcudnn
from benchmark.compiling import compiled_ahead
from benchmark.mixer import formulas
from benchmark.mixer.work import Arguments, for_channels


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
        filters = featurizer.shape[1], self.newest_last.shape[1]
        libcudnn.launch("cudnnB2BCausalConv1dForward", *tensors, *sizes, *filters, libcudnn.BFLOAT16)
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
        taps = formulas.expanded(given.log_poles, given.residues, length).to(given.z.dtype)
        transforms = libcudnn.Transforms(taps, length)
        self.given, self.size, self.kernel = given, transforms.size, transforms.forward
        torch.cuda.empty_cache()  # other processes prepare on the same GPU
        self.input = given.z.new_empty(batch, len(given.skip), self.size).normal_()
        y = self.kernel(self.input)  # compiles it
        self._featurized_to = compiled_ahead(_featurized_to, self.size, given.z, given.featurizer)
        self._gated = compiled_ahead(_gated, y.new_empty(*y.shape[:2], length), y, self.input, given.skip)

    def __call__(self, z: Tensor) -> Tensor:
        gate, u = self._featurized_to(self.size, z, self.given.featurizer)
        y: Tensor = self._gated(gate, self.kernel(u), u, self.given.skip)
        return y


def mixer_for(given: Arguments) -> BackToBack | ByTransforms:
    return ByTransforms(given) if given.taps is None else BackToBack(given)
