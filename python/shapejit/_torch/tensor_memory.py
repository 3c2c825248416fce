"""Tensors that have sizes and a type, but not the memory that those describe.

Neither a kernel nor PyTorch's own conversions may touch one. The native module settles the usual case by itself, and
asks here about the rest.
"""

import torch
from torch import Tensor
from torch._C import _functorch

from shapejit._errors import a_type
from shapejit._torch.modes import tracing


def may_convert(tensor: Tensor) -> bool:
    """False for a tensor that must reach the native call as it is, to be refused there."""
    return tracing() or _has_memory(tensor)


def missing_memory(tensor: Tensor) -> str | None:
    """What kind of tensor this is and what to do about it, or None if it has its memory."""
    if _has_memory(tensor):
        return None
    if kind := _kind_without_storage(tensor):
        return kind
    held, needed = tensor.untyped_storage().nbytes(), _bytes_reached(tensor)
    if held >= needed:
        return f"{a_type(tensor)} whose storage has no address; pass a tensor that holds its values"
    return (
        f"{a_type(tensor)} whose storage was {'shrunk' if held else 'freed'}: it has {held} bytes, where the sizes, "
        f"strides and offset need {needed}; if FSDP or offloading manages it, make the call while it is gathered, as "
        "in its module's forward"
    )


def _has_memory(tensor: Tensor) -> bool:
    if tensor.is_nested:
        return False
    try:
        storage = tensor.untyped_storage()
        needed = _bytes_reached(tensor)
        return needed == 0 or (storage.nbytes() >= needed and storage.device.type != "meta" and storage.data_ptr() != 0)
    except RuntimeError:  # it has no storage, no strides or no address to ask for
        return False


def _bytes_reached(tensor: Tensor) -> int:
    elements = tensor.numel()
    if elements == 0:
        return 0
    if not tensor.is_contiguous():
        elements = 1 + sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return (int(tensor.storage_offset()) + elements) * tensor.element_size()


def _kind_without_storage(tensor: Tensor) -> str | None:
    classes = {each.__name__ for each in type(tensor).__mro__}
    outside = "make the call outside the transform, on the tensor that it wraps"
    if "DTensor" in classes:
        return "a DTensor, which only wraps its shards; pass its to_local() or full_tensor()"
    if "FakeTensor" in classes:
        return "a FakeTensor outside its mode; make the call under its FakeTensorMode, or pass a real tensor"
    if "FunctionalTensor" in classes or torch._is_functional_tensor(tensor):
        return f"a functional tensor, as torch.func.functionalize makes; {outside}"
    if _functorch.is_batchedtensor(tensor) or _functorch.is_legacy_batchedtensor(tensor):
        return f"a batched tensor, as torch.vmap makes; {outside}"
    if _functorch.is_functorch_wrapped_tensor(tensor):
        return f"a gradient-tracking tensor, as torch.func.grad and jvp make; {outside}"
    if tensor.is_nested:
        return "a nested tensor; pass one of its unbind(), or pad it"
    if tensor.layout != torch.strided:
        return f"a tensor of layout {tensor.layout}; pass its to_dense()"
    if tensor.is_meta:
        return "a meta tensor; load its values onto a device first"
    if tensor._is_zerotensor():
        return "a ZeroTensor, which stores no zeros; pass its clone()"
    if torch._C._dispatch_keys(tensor).has(torch._C.DispatchKey.Python) and not _has_address(tensor):
        return f"{a_type(tensor)}, a wrapper subclass; pass the plain tensor that it stands for"
    if not torch._C._has_storage(tensor):
        return f"{a_type(tensor)} without a storage, on {tensor.device}; pass a tensor on a CUDA device"
    return None


def _has_address(tensor: Tensor) -> bool:
    """A subclass with a storage of its own has none only while that is empty. A wrapper's is a size alone."""
    try:
        storage = tensor.untyped_storage()
        return storage.nbytes() == 0 or storage.data_ptr() != 0
    except RuntimeError:
        return False
