"""What a patched model calls in place of `get_rope_index`."""

from __future__ import annotations

import inspect
import warnings
from array import array
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

import shapejit
from shapejit._torch.releases import dynamo_is_exporting
from shapejit.integrations._devices import kernels_reach
from shapejit.integrations._eager_op import SECONDS, TOKEN_TYPES, Result, call_in_graph, register
from shapejit.integrations._replacement import Replacement

METHOD = "get_rope_index"

_WHOLE_SECONDS = ("qwen2.5-vl@4.57", "qwen2.5-vl@5.17")


def _same_in_f32(seconds: Any, convention: str) -> bool:
    """Whether the original, which computes times in the type that `seconds` has, gets those that f32 gives."""
    if isinstance(seconds, Tensor):
        if seconds.dtype is torch.float32:
            return True
        return convention in _WHOLE_SECONDS and seconds.dtype is not torch.float64
    if not isinstance(seconds, list | tuple) or not all(type(each) in (float, int) for each in seconds):
        return False
    # The first convention rounds a Python float to f32 before it does anything else with it.
    return convention == "qwen2.5-vl" or array("f", seconds).tolist() == list(seconds)


def _same_under_default_dtype(seconds: Any, tokens_per_second: float, convention: str) -> bool:
    """Whether a video's times are those of f32. Frame numbers times a Python float take PyTorch's default dtype."""
    default = torch.get_default_dtype()
    if default is torch.float32 or convention == "qwen2-vl" or convention.startswith("qwen3-vl"):
        return True
    if convention.startswith("qwen2-vl"):
        return default is torch.float64  # the factor is 1.0, but 16 bits round the frame numbers of a long video
    if convention in _WHOLE_SECONDS:
        return isinstance(tokens_per_second, int)
    return isinstance(seconds, Tensor)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _is_exporting() -> bool:
    """Dynamo runs this for real. By itself it takes the question for true, also under torch.compile."""
    return dynamo_is_exporting()


class StandIn(Replacement):
    """Takes the original's arguments, and hands it the calls that `rope_index` would not answer alike.

    The configuration is read once, because its attributes are slow to get.
    """

    __wrapped__: Callable[..., Result]

    def __init__(self, owner: Any, convention: str) -> None:
        super().__init__(owner, METHOD)
        self.convention, config = convention, owner.config
        parameters = inspect.signature(self.__wrapped__).parameters.values()
        self.names = tuple(each.name for each in parameters if each.kind is not each.VAR_KEYWORD)
        self._ignores_others = len(self.names) < len(parameters)
        self._typed = TOKEN_TYPES in self.names
        self._timed = SECONDS in self.names
        self.settings: tuple[int, int, int, int, float] = (
            config.vision_config.spatial_merge_size,
            config.image_token_id,
            config.video_token_id,
            config.vision_start_token_id,
            config.vision_config.tokens_per_second if self._timed else 1,
        )
        self._name = register(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._name = register(self)  # a copy needs its own

    def __call__(self, *args: Any, **kwargs: Any) -> Result:
        given = {**dict(zip(self.names, args)), **kwargs}  # noqa: B905  (to Dynamo 2.6, strict=False is strict)
        binds = len(given) == len(args) + len(kwargs) and (
            self._ignores_others or all(name in self.names for name in kwargs)
        )
        if not (binds and self._has_blocks(given)):
            return self.__wrapped__(*args, **kwargs)
        # An exported program outlives this object, so it gets rope_index itself.
        if torch.compiler.is_dynamo_compiling() and not _is_exporting():
            result = call_in_graph(self._name, {name: given.get(name) for name in self.names})
            return torch.compiler.disable(self.__call__)(*args, **kwargs) if result is None else result
        if self._serves(given):
            try:
                return self.compute(given)
            except shapejit.ArgumentError as refusal:
                # The original accepts some input that rope_index does not, so it has the last word.
                warnings.warn(f"{refusal} (this call goes to the original get_rope_index)", RuntimeWarning, 2)
        return self.__wrapped__(*args, **kwargs)

    def _has_blocks(self, given: dict[str, Any]) -> bool:
        return (given.get("image_grid_thw") is not None or given.get("video_grid_thw") is not None) and (
            not self._typed or given.get(TOKEN_TYPES) is not None
        )

    def _serves(self, given: dict[str, Any]) -> bool:
        ids = given.get("input_ids")
        seconds = given.get(SECONDS) if self._timed else None
        return (
            isinstance(ids, Tensor)
            and kernels_reach(ids)
            and ids.dtype is torch.int64  # the original's positions take the type of the ids
            and (seconds is None or _same_in_f32(seconds, self.convention))
            and (
                given.get("video_grid_thw") is None
                or _same_under_default_dtype(seconds, self.settings[-1], self.convention)
            )
        )

    def compute(self, given: dict[str, Any]) -> Result:
        """The answer of `rope_index` to the original's arguments, by name."""
        mask = given.get("attention_mask")
        if not self._typed and mask is not None:
            mask = mask == 1  # before token types, any other value is padding, such as a packed sequence's number
        return shapejit.rope_index(
            given["input_ids"],
            given.get("image_grid_thw"),
            given.get("video_grid_thw"),
            given.get(SECONDS) if self._timed else None,
            mask,
            *self.settings,
            convention=self.convention,
            token_types=given[TOKEN_TYPES] if self._typed else None,
        )
