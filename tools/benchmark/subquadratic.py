"""hyena_conv by NVIDIA's subquadratic-ops-torch. It has only the convolution, so torch.compile fuses the rest."""

import importlib
from functools import partial

from torch import Tensor

from benchmark.baselines import for_each_channel, gated
from benchmark.compiling import compiled
from benchmark.timing import Function

MOST_DIRECT_TAPS = 256


def forms(taps: int) -> dict[str, Function]:
    """By the package's function that each uses. A call raises if the package, or what it needs, is missing."""
    names = ["fft_causal_conv1d", *(["causal_conv1d"] if taps <= MOST_DIRECT_TAPS else [])]
    return {name: partial(_hyena_conv, name) for name in names}


def _hyena_conv(
    name: str, x1: Tensor, x2: Tensor, v: Tensor, h: Tensor, bias: Tensor, _: int, group_dim: int
) -> Tensor:
    convolve = getattr(importlib.import_module(f"subquadratic_ops_torch.{name}"), name)
    u = x2 * v
    taps = h.flip(1) if name == "causal_conv1d" else h  # that one correlates
    out: Tensor = compiled(gated)(x1, convolve(u, for_each_channel(taps.to(u.dtype), group_dim)), u, bias)
    return out
