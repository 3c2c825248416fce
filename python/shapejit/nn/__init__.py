"""PyTorch modules over the operators."""

from shapejit.nn._gather_linear import GatherLinear
from shapejit.nn._hyena_mixer import HyenaMixer

__all__ = ["GatherLinear", "HyenaMixer"]
