from __future__ import annotations

import math
from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.nn import Parameter

from shapejit._errors import ArgumentError
from shapejit._ops.hyena_mixer import hyena_mixer
from shapejit.nn._layer import GroupLayer, positive

if TYPE_CHECKING:
    from torch.distributed import ProcessGroup

    from shapejit._group import Group


class HyenaMixer(GroupLayer):
    """The parameters of `shapejit.hyena_mixer`, which maps `z [B, L, 3 * channels]` to `[B, L, channels]`.

    Give either `taps` or `modes`, the size of each of `filters` filters; by default every channel has its own. A modal
    filter's log poles are `-exp(log_decay)`, so that training cannot make it grow. With a `group`, `z` is this rank's
    part of the sequence, and the parameters' gradients are this rank's share, to be summed over the ranks.
    """

    __module__ = "shapejit.nn"

    def __init__(
        self,
        channels: int,
        *,
        taps: int | None = None,
        modes: int | None = None,
        filters: int | None = None,
        featurizer_taps: int = 3,
        featurizer_bias: bool = False,
        skip: bool = True,
        group: Group | ProcessGroup | None = None,
        with_zigzag_splitting: bool = True,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        self.channels = positive("HyenaMixer", "channels", channels)
        self.filters = self.channels if filters is None else positive("HyenaMixer", "filters", filters)
        if self.channels % self.filters != 0:
            raise ArgumentError(f"HyenaMixer: channels is {channels}, but must be a multiple of the {filters} filters")
        if (taps is None) == (modes is None):
            raise ArgumentError("HyenaMixer: give either taps or modes")
        self.group, self.with_zigzag_splitting = group, with_zigzag_splitting

        def parameter(*sizes: int, dtype: torch.dtype | None = dtype) -> Parameter:
            return Parameter(torch.empty(sizes, device=device, dtype=dtype))

        size = positive("HyenaMixer", "modes" if taps is None else "taps", taps or modes or 0)
        self.featurizer = parameter(3 * self.channels, positive("HyenaMixer", "featurizer_taps", featurizer_taps))
        self.featurizer_bias = parameter(3 * self.channels) if featurizer_bias else None
        self.taps = parameter(self.filters, size) if modes is None else None
        self.log_decay = None if modes is None else parameter(self.filters, size, dtype=torch.float32)
        self.residues = None if modes is None else parameter(self.filters, size, dtype=torch.float32)
        self.skip = parameter(self.channels) if skip else None
        self.reset_parameters()

    @torch.no_grad()
    def reset_parameters(self) -> None:
        """The featurizer and the filters keep white noise at about its variance. Modes last 1 to 1,000 samples."""
        for weights in (self.featurizer, self.taps):
            if weights is not None:
                weights.normal_(std=weights.shape[1] ** -0.5)
        if self.log_decay is not None and self.residues is not None:
            self.log_decay.uniform_(-math.log(1000), 0)
            self.residues.normal_().mul_((2 * self.log_decay.exp() / self.log_decay.shape[1]).sqrt())
        if self.featurizer_bias is not None:
            self.featurizer_bias.zero_()
        if self.skip is not None:
            self.skip.fill_(1)

    def forward(self, z: Tensor, mask: Tensor | None = None, state: tuple[Tensor, Tensor] | None = None) -> Tensor:
        return hyena_mixer(
            z,
            self.featurizer,
            self._filter(),
            self.skip,
            featurizer_bias=self.featurizer_bias,
            mask=mask,
            state=state,
            group=self.group,
            with_zigzag_splitting=self.with_zigzag_splitting,
        )

    def _filter(self) -> Tensor | tuple[Tensor, Tensor]:
        if self.taps is not None:
            return self.taps
        assert self.log_decay is not None
        assert self.residues is not None
        return -self.log_decay.float().exp(), self.residues.float()  # the module may have been cast

    def extra_repr(self) -> str:
        filter = self._filter()
        size = f"taps={filter.shape[1]}" if isinstance(filter, Tensor) else f"modes={filter[0].shape[1]}"
        return f"{self.channels}, {size}, filters={self.filters}"
