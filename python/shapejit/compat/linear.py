"""A linear layer over four shards of 32 features."""

from shapejit._ops.gather_linear import gather_linear as vag_linear_forward
from shapejit.nn import GatherLinear

__all__ = ["Model", "ModelNew", "vag_linear_forward"]


class ModelNew(GatherLinear):
    """Takes `[4, B, 32]` to `[B, 56]`."""

    def __init__(self) -> None:
        super().__init__(shards=4, shard_features=32, out_features=56)


Model = ModelNew
