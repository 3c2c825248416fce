"""PyTorch modules over the operators."""

import shapejit._torch.releases  # noqa: F401  (refuses a PyTorch that is too old)
from shapejit.nn._gather_linear import GatherLinear
from shapejit.nn._hyena_mixer import HyenaMixer

__all__ = ["GatherLinear", "HyenaMixer"]
