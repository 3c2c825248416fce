"""What the supported releases of PyTorch do in different ways. Importing this refuses an older one."""

import sys
from collections.abc import Callable
from typing import Any

import torch

from shapejit import _native

_native.require_recent_torch()

_Function = Callable[..., Any]

_UNCAPTURABLE = getattr(torch.Tag, "cudagraph_unsafe", None)  # from 2.8 on


def define_op(
    library: torch.library.Library,
    schema: str,
    kernel: _Function,
    fake: _Function,
    *,
    ordered: bool = False,
    capturable: bool = True,
) -> str:
    """Returns its name. `ordered` ops keep their order, run even if nothing reads them, and are never recomputed."""
    tags = [torch.Tag.pt2_compliant_tag]
    if not capturable and _UNCAPTURABLE is not None:
        tags.append(_UNCAPTURABLE)
    name: str = library.define(schema, tags=tags)
    if not capturable and _UNCAPTURABLE is None:
        fake = _forbidding_capture(f"{library.ns}::{name}", fake)
    library.impl(name, kernel, "CompositeExplicitAutograd")
    torch.library.register_fake(f"{library.ns}::{name}", fake, lib=library)
    if ordered:
        _keep_in_order(library, name)
    return name


def dynamo_is_exporting() -> bool:
    """For a function that Dynamo runs for real while it traces."""
    if hasattr(torch.compiler, "is_exporting") and torch.compiler.is_exporting():  # from 2.7 on
        return True
    return bool(sys.modules["torch._dynamo.symbolic_convert"].InstructionTranslator.current_tx().export)


def _keep_in_order(library: torch.library.Library, name: str) -> None:
    from torch._higher_order_ops import effects

    ordered = effects._EffectType.ORDERED
    if hasattr(library, "_register_effectful_op"):  # from 2.10 on
        library._register_effectful_op(f"{library.ns}::{name}", ordered)
    else:
        effects._register_effectful_op(getattr(getattr(torch.ops, library.ns), name).default, ordered)


def _forbidding_capture(name: str, fake: _Function) -> _Function:
    """Inductor runs a fake kernel while it lowers the op, the moment to keep that graph from being captured."""

    def forbid(*given: Any) -> Any:
        inductor = sys.modules.get("torch._inductor.virtualized")
        if inductor is not None and hasattr(inductor.V.graph, "disable_cudagraphs_reason"):
            inductor.V.graph.disable_cudagraphs_reason = f"{name}, which must run in every call"
        return fake(*given)

    return forbid
