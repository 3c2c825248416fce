from __future__ import annotations

from typing import TYPE_CHECKING

from shapejit._operator import Operator

if TYPE_CHECKING:
    from collections.abc import Sequence

    from torch import Tensor

_OPERATOR = Operator("rope_index")


def rope_index(
    input_ids: Tensor,
    image_grid_thw: Tensor | Sequence[Sequence[int]] | None,
    video_grid_thw: Tensor | Sequence[Sequence[int]] | None,
    second_per_grid_ts: Tensor | Sequence[float] | None,
    attention_mask: Tensor | None,
    spatial_merge_size: int,
    image_token_id: int,
    video_token_id: int,
    vision_start_token_id: int,
    tokens_per_second: float,
    *,
    convention: str = "qwen2.5-vl",
    token_types: Tensor | None = None,
    check: bool = True,
) -> tuple[Tensor, Tensor]:
    """Return the position ids `[3, B, S]` and deltas `[B, 1]` of Qwen's vision-language models, as int64.

    `input_ids`, `attention_mask` and `token_types` are `[B, S]`, on one device. Grids `[n, 3]` and seconds may also be
    host tensors or lists. With neither grid every token is text, and missing seconds are 1.

    `convention` names a model, and the release of transformers to follow if not its first: "qwen2.5-vl", "qwen2-vl" or
    "qwen3-vl", each also with "@5.17" or "@5.27", and "qwen2.5-vl@4.57". Those of version 5 take `token_types`.

    The call waits for the current stream, and raises `ArgumentError` for the first block that does not match its grid.
    With `check=False` or under graph capture it does not wait: `shapejit.check()` or a later call raises instead.
    """
    tensors = input_ids, image_grid_thw, video_grid_thw, second_per_grid_ts, attention_mask
    settings = spatial_merge_size, image_token_id, video_token_id, vision_start_token_id, tokens_per_second, convention
    results: tuple[Tensor, Tensor] = _OPERATOR.call((*tensors, *settings, token_types, check))
    return results
