"""GPU time of hyena_conv on four ranks that share a GPU as streams, beside one rank with the whole problem."""

import os
from functools import partial

import torch
from torch import Tensor

import shapejit
from benchmark import oracles
from benchmark.results import Row
from benchmark.sections import Job, Request
from benchmark.timing import gpu_time_of_ranks
from benchmark.workloads import WORKLOADS, Workload

RANKS = 4
TOLERANCE = 4e-3  # between two results that are each within 2.6e-3

# With the default of 8 hardware queues, ranks can be queued behind each other. CUDA reads this as it starts.
os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", "32")


def prepare(request: Request) -> dict[str, Job]:
    names = [name for name in ("hyena/short-8k", "hyena/long-8k") if request.wants(name)]
    return {name: partial(measure, WORKLOADS[name]) for name in names}


def zigzag(whole: Tensor, axis: int, rank: int) -> Tensor:
    chunks = whole.chunk(2 * RANKS, axis)
    return torch.cat([chunks[rank], chunks[-1 - rank]], axis)


def measure(work: Workload) -> Row:
    arguments = work.make()
    signals, filters = arguments[:3], arguments[3:]
    alone, (whole,) = gpu_time_of_ranks([partial(work.ours, *arguments)])
    oracles.verify(whole, work.expected(arguments), work.tolerance)
    groups = shapejit.Group.threads(RANKS, timeout=10)
    calls = [
        partial(work.ours, *(zigzag(each, 2, group.rank) for each in signals), *filters, group) for group in groups
    ]
    together, parts = gpu_time_of_ranks(calls)
    for rank, part in enumerate(parts):
        oracles.verify(part, zigzag(whole, 1, rank), TOLERANCE)
    return {"title": f"{work.op} {work.title}", "us": {"reference": alone, "ranks": together}}
