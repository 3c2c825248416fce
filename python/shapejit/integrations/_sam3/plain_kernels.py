"""The two kernels that SAM 3 takes from optional packages, in plain Python.

With them a probe sees what a function does where those packages are installed, and downloads and compiles nothing.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from types import FunctionType, MethodType, SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from shapejit.integrations._replacement import Replacement


def _greedy(ious: Tensor, scores: Tensor, iou_threshold: float, use_iou_matrix: bool = True) -> Tensor:
    kept: list[int] = []
    for index in scores.argsort(descending=True, stable=True).tolist():
        if not (ious[index, kept] > iou_threshold).any():
            kept.append(index)
    return torch.tensor(kept, dtype=torch.int64)


def _components(masks: Tensor) -> tuple[Tensor, Tensor]:
    """Each pixel's label, and the area of its 8-connected component. Masks are `[N, 1, H, W]`."""
    unseen = {(mask, y, x) for mask, _, y, x in masks.nonzero().tolist()}
    labels, areas = torch.zeros(2, *masks.shape, dtype=torch.int64)
    while unseen:
        component = [unseen.pop()]
        for mask, y, x in component:  # which grows meanwhile
            found = unseen.intersection(itertools.product([mask], (y - 1, y, y + 1), (x - 1, x, x + 1)))
            unseen -= found
            component += found
        at = torch.tensor(component).unbind(1)
        labels[:, 0][at], areas[:, 0][at] = len(unseen) + 1, len(component)
    return labels, areas


# By the names that both libraries, or transformers alone, have for them.
_KERNELS = {
    "_get_connected_components_with_padding": _components,
    "_load_cv_utils_kernel_once": lambda: None,
    "cv_utils_kernel": SimpleNamespace(generic_nms=_greedy),
}
_CALLEES = ("mask_iou", "fill_holes_in_mask_scores")


def with_plain_kernels(function: Any) -> Callable[..., Any]:
    """A copy that finds these kernels, and originals for stand-ins, among its globals. Its module is not touched."""
    if isinstance(function, Replacement):
        return with_plain_kernels(function.__wrapped__)
    if isinstance(function, MethodType):
        return MethodType(with_plain_kernels(function.__func__), function.__self__)
    if not isinstance(function, FunctionType):
        opaque: Callable[..., Any] = function
        return opaque
    names = function.__globals__ | _KERNELS
    for name in set(_CALLEES).intersection(function.__code__.co_names, names) - {function.__name__}:
        names[name] = with_plain_kernels(names[name])
    made = FunctionType(function.__code__, names, function.__name__, function.__defaults__, function.__closure__)
    made.__kwdefaults__ = function.__kwdefaults__
    return made
