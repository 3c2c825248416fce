"""torch.compile, set up so that other processes can compile for the one that measures."""

from functools import cache

import torch
import torch._dynamo.config
import torch._inductor.config

from benchmark.timing import Function

# Those processes share the GPU, so their choices among Triton's launch configurations must not be kept.
torch._inductor.config.autotune_local_cache = False
torch._inductor.config.compile_threads = 1
torch._dynamo.config.recompile_limit = 64


@cache
def compiled(function: Function) -> Function:
    return torch.compile(function, dynamic=False)
