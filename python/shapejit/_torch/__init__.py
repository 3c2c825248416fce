"""Support for PyTorch. Its modules load on first use, which may be while torch.compile traces."""

import importlib
from sys import modules
from typing import TYPE_CHECKING

from shapejit import _native


def is_imported(name: str = "torch") -> bool:
    return name in modules


# As torch.compiler.assume_constant_result does. Dynamo would otherwise walk sys.modules, and fail if that grew.
is_imported.__dict__["_dynamo_marked_constant"] = True

if TYPE_CHECKING:
    from shapejit._torch import autograd as autograd
    from shapejit._torch import gradients as gradients
    from shapejit._torch import modes as modes
    from shapejit._torch import tensor_memory as tensor_memory
    from shapejit._torch import traced as traced
else:

    def __getattr__(name: str) -> object:
        if name in ("autograd", "gradients", "modes", "tensor_memory", "traced"):
            try:
                return importlib.import_module(f"{__name__}.{name}")
            except ImportError:
                _native.require_recent_torch()
                raise
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
