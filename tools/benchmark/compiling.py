"""torch.compile, set up so that other processes can compile for the one that measures."""

from contextlib import suppress
from functools import cache
from typing import Any

import torch
import torch._dynamo.config
import torch._inductor.config

from benchmark.timing import Function

BACKEND = "inductor"

# Those processes share the GPU, so their choices among Triton's launch configurations must not be kept.
torch._inductor.config.autotune_local_cache = False
torch._inductor.config.compile_threads = 1
torch._dynamo.config.recompile_limit = 64


@cache
def compiled(function: Function) -> Function:
    return torch.compile(function, dynamic=False)


class _NotYetError(Exception):
    pass


def compiled_ahead(function: Function, *arguments: Any) -> Function:
    """Compiles now but runs nothing: the first run chooses among Triton's configurations, and needs an idle GPU."""
    ahead = True

    def backend(graph: torch.fx.GraphModule, examples: list[torch.Tensor]) -> Function:
        built: Function = torch._dynamo.lookup_backend(BACKEND)(graph, examples)

        def run(*values: Any) -> Any:
            if ahead:
                raise _NotYetError
            return built(*values)

        return run

    result = torch.compile(function, backend=backend, dynamic=False, fullgraph=True)
    with suppress(_NotYetError):
        result(*arguments)
    ahead = False
    return result
