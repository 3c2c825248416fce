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
from shapejit import _native

Result = tuple[Tensor, Tensor]

TOKEN_TYPES = "mm_token_type_ids"
SECONDS = "second_per_grid_ts"
PARAMETERS = frozenset({"input_ids", TOKEN_TYPES, "image_grid_thw", "video_grid_thw", SECONDS, "attention_mask"})


def _same_in_f32(seconds: Any, convention: str) -> bool:
    """Whether the original, which computes times in the type that `seconds` has, gets those that f32 gives."""
    if isinstance(seconds, Tensor):
        if seconds.dtype is torch.float32:
            return True
        truncated = convention in ("qwen2.5-vl@4.57", "qwen2.5-vl@5.17")
        return truncated and seconds.dtype is not torch.float64
    if not isinstance(seconds, list | tuple) or not all(type(each) in (float, int) for each in seconds):
        return False
    # The first convention rounds a Python float to f32 before it does anything else with it.
    return convention == "qwen2.5-vl" or array("f", seconds).tolist() == list(seconds)


class StandIn:
    """Takes the original's arguments, and hands it the calls that `rope_index` would not answer alike.

    It is an object and not a closure so that a patched model can be copied and pickled. The configuration is read once,
    because its attributes are slow to get.
    """

    def __init__(self, original: Callable[..., Result], config: Any, convention: str, *, shadows: bool) -> None:
        self.__wrapped__ = original  # inspect.signature follows this name
        self.convention = convention
        self.shadows = shadows  # the original was the instance's own attribute, not its class's
        parameters = inspect.signature(original).parameters.values()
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

    def __call__(self, *args: Any, **kwargs: Any) -> Result:
        given = dict(zip(self.names, args, strict=False), **kwargs)
        binds = len(given) == len(args) + len(kwargs) and (
            self._ignores_others or all(name in self.names for name in kwargs)
        )
        if binds and self._serves(given):
            try:
                return self.compute(given)
            except shapejit.ArgumentError as refusal:
                # The original accepts some input that rope_index does not, so it has the last word.
                warnings.warn(f"{refusal} (this call goes to the original get_rope_index)", RuntimeWarning, 2)
        return self.__wrapped__(*args, **kwargs)

    def _serves(self, given: dict[str, Any]) -> bool:
        ids = given.get("input_ids")
        seconds = given.get(SECONDS) if self._timed else None
        return (
            isinstance(ids, Tensor)
            and (ids.is_cuda or (ids.is_cpu and _native.emulates()))
            and ids.dtype is torch.int64  # the original's positions take the type of the ids
            and (given.get("image_grid_thw") is not None or given.get("video_grid_thw") is not None)
            and (not self._typed or given.get(TOKEN_TYPES) is not None)
            and (seconds is None or _same_in_f32(seconds, self.convention))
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
