"""A custom op that calls a model's `get_rope_index` eagerly, when a compiled graph runs.

Whether `rope_index` refuses a prompt depends on its tokens, so the choice between it and the model's own method cannot
be made while tracing. As one op, that choice breaks no graph.
"""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from shapejit._torch.releases import define_op

Result = tuple[Tensor, Tensor]

TOKEN_TYPES = "mm_token_type_ids"
SECONDS = "second_per_grid_ts"
GRIDS = ("image_grid_thw", "video_grid_thw")
PARAMETERS = ("input_ids", TOKEN_TYPES, *GRIDS, SECONDS, "attention_mask")

_methods: weakref.WeakValueDictionary[str, Callable[..., Result]] = weakref.WeakValueDictionary()
_serial = itertools.count()


def register(method: Callable[..., Result]) -> str:
    """The name by which a graph of this process calls `method`, for as long as that lives."""
    name = str(next(_serial))
    _methods[name] = method
    return name


def call_in_graph(name: str, given: dict[str, Any]) -> Result | None:
    """The results of the method of that name, or None if the op cannot carry these arguments."""
    values = {key: given.get(key) for key in PARAMETERS}
    seconds = values[SECONDS]
    listed = None
    if isinstance(seconds, (list, tuple)) and all(isinstance(each, (float, int)) for each in seconds):
        values[SECONDS], listed = None, list(seconds)
    elif isinstance(seconds, (list, tuple)) and all(isinstance(each, Tensor) for each in seconds):
        values[SECONDS] = torch.stack(list(seconds))
    for key in GRIDS:
        values[key] = _as_tensor(values[key])
    ids = values["input_ids"]
    if ids is None or not all(each is None or isinstance(each, Tensor) for each in values.values()) or ids.ndim != 2:
        return None
    positions, deltas = torch.ops.shapejit_transformers.get_rope_index(name, listed, *values.values())
    return positions, deltas


def _as_tensor(grids: Any) -> Any:
    if not isinstance(grids, (list, tuple)) or len(grids) == 0:
        return grids
    return torch.stack(list(grids)) if isinstance(grids[0], Tensor) else torch.tensor(grids, device="cpu")


def _run(name: str, listed: list[float] | None, *tensors: Tensor | None) -> Result:
    given: dict[str, Any] = {key: value for key, value in zip(PARAMETERS, tensors, strict=True) if value is not None}
    if listed is not None:
        given[SECONDS] = listed
    positions, deltas = _methods[name](**given)
    return positions.contiguous(), deltas.contiguous()


def _fake(_name: str, _listed: object, ids: Tensor, *_: object) -> Result:
    return ids.new_empty((3, *ids.shape)), ids.new_empty((ids.shape[0], 1), dtype=torch.int64)


_TENSORS = ", ".join(f"Tensor? {key}" for key in PARAMETERS)
_library = torch.library.Library("shapejit_transformers", "DEF")
_SCHEMA = f"get_rope_index(str name, Scalar[]? listed, {_TENSORS}) -> (Tensor, Tensor)"
define_op(_library, _SCHEMA, _run, _fake, capturable=False)  # it waits for the device
_library.impl("get_rope_index", torch.library.fallthrough_kernel, "Autograd")  # its results are integers
