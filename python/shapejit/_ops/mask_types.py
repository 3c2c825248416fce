"""PyTorch's other types, as those that the mask operators take. torch.compile traces this.

What these cannot convert they pass on, and the native call takes it or says what is wrong with it.
"""

from typing import Any

from shapejit import _torch
from shapejit._torch import is_imported


def logits(value: Any) -> Any:
    if not _is_real_tensor(value):
        return value
    import torch

    taken = value.dtype in (torch.float32, torch.bfloat16, torch.float16)
    return value if taken or not _torch.tensor_memory.may_convert(value) else value.float()


def comparable(value: Any) -> Any:
    if not _is_real_tensor(value):
        return value
    import torch

    if value.dtype in (torch.bool, torch.uint8, torch.float32, torch.bfloat16, torch.float16):
        return value
    # A tiny float64 would round to zero, and PyTorch cannot compare its narrowest types.
    return value > 0 if value.dtype == torch.float64 and _torch.tensor_memory.may_convert(value) else logits(value)


def integers(value: Any) -> Any:
    if not _is_real_tensor(value):
        return value
    import torch

    taken = value.dtype in (torch.int64, torch.int32) or value.is_floating_point()
    return value if taken or not _torch.tensor_memory.may_convert(value) else value.long()


def _is_real_tensor(value: Any) -> bool:
    return is_imported() and isinstance(value, _torch.modes.Tensor) and not value.is_complex()
