from __future__ import annotations

from typing import TYPE_CHECKING

from shapejit._operator import Operator

if TYPE_CHECKING:
    from torch import Tensor
    from torch.distributed import ProcessGroup

    from shapejit._group import Group

_OPERATOR = Operator("hyena_mixer")


def hyena_mixer(
    z: Tensor,
    featurizer: Tensor,
    filter: Tensor | tuple[Tensor, Tensor],
    skip: Tensor | None = None,
    *,
    featurizer_bias: Tensor | None = None,
    flip_taps: bool = False,
    mask: Tensor | None = None,
    state: tuple[Tensor, Tensor] | None = None,
    group: Group | ProcessGroup | None = None,
    with_zigzag_splitting: bool = True,
    out: Tensor | None = None,
) -> Tensor:
    """Return `gate * (causal_conv(u, filter) + skip * u)` as `[B, L, D]`, where `u = key * value`.

    A channel's gate, key and value are three neighbouring columns of `z [B, L, 3D]`, after `featurizer [3D, F]`, whose
    newest tap is last, its bias, and `mask [B, L]`, where zero marks padding. `filter` is taps `[G, K]` with lag 0
    first, or last with `flip_taps`; or a pair `(log_poles, residues)` of float32 `[G, N]`.

    `state` is `(recent [B, 3D, F - 1], inner [B, D, K - 1] or float32 [B, D, N])`. It is read, then updated in place,
    and zeros start a sequence. With a `group`, `z` and `mask` are this rank's part of the sequence, and every rank
    passes and gets the same state. There is no backward.
    """
    # Anything but a pair goes on whole, to be refused by name.
    taps, residues = filter if isinstance(filter, (tuple, list)) and len(filter) == 2 else (filter, None)
    recent, inner = state if isinstance(state, (tuple, list)) and len(state) == 2 else (state, None)
    values = z, featurizer, taps, residues, skip, featurizer_bias, mask, recent, inner, flip_taps, with_zigzag_splitting
    result: Tensor = _OPERATOR.call(values, group, out)
    return result
