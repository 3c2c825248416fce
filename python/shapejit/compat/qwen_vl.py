"""Qwen2.5-VL's position ids. `shapejit.rope_index` already has the arguments, in their order."""

from shapejit._ops.rope_index import rope_index as get_rope_index

__all__ = ["get_rope_index"]
