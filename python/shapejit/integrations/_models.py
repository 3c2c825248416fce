"""Finding a library's objects without importing it."""

from typing import Any

from torch.nn import Module

from shapejit import ArgumentError
from shapejit._errors import a_type


def is_a(value: object, class_name: str) -> bool:
    return any(each.__name__ == class_name for each in type(value).__mro__)


def root_of(model: Any, wrapper: str) -> Module:
    """`wrapper` names a class that is no module, and holds one as `model`."""
    root = model if isinstance(model, Module) else getattr(model, "model", None)
    if not isinstance(root, Module):
        raise ArgumentError(f"model is {a_type(model)}, but must be {wrapper} or a torch.nn.Module")
    return root
