from __future__ import annotations

from typing import TYPE_CHECKING

from shapejit._operator import Operator

if TYPE_CHECKING:
    from torch import Tensor
    from torch.distributed import ProcessGroup

    from shapejit._group import Group

_GRADIENTS = Operator("hyena_mixer_backward")
_DIFFERENTIABLE = tuple(each.name.removeprefix("grad_") for each in _GRADIENTS.outputs)


def _backward(
    grad_out: Tensor,
    z: Tensor,
    featurizer: Tensor,
    filter: Tensor,
    residues: Tensor | None,
    skip: Tensor | None,
    featurizer_bias: Tensor | None,
    mask: Tensor | None,
    flip_taps: bool,
    with_zigzag_splitting: bool,
    needed: list[str],
    group: Group | ProcessGroup | None,
) -> dict[str, Tensor | None]:
    values = z, featurizer, filter, residues, skip, featurizer_bias, mask, grad_out, flip_taps, with_zigzag_splitting
    gradients = _GRADIENTS.call((*values, *[name in needed for name in _DIFFERENTIABLE]), group)
    return dict(zip(_DIFFERENTIABLE, gradients, strict=True))


_OPERATOR = Operator("hyena_mixer", backward=_backward)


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
    passes and gets the same state.

    A call without a state has gradients for `z` and every parameter. With a `group`, a parameter's is this rank's
    share, and the shares add up to the whole.
    """
    # Anything but a pair goes on whole, to be refused by name.
    taps, residues = filter if isinstance(filter, (tuple, list)) and len(filter) == 2 else (filter, None)
    recent, inner = state if isinstance(state, (tuple, list)) and len(state) == 2 else (state, None)
    values = z, featurizer, taps, residues, skip, featurizer_bias, mask, recent, inner, flip_taps, with_zigzag_splitting
    result: Tensor = _OPERATOR.call(values, group, out)
    return result
