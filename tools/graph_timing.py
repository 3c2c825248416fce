"""GPU time of calls, as the median replay of CUDA graphs."""

import statistics
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch

CALLS = 12


def measure(ranks: Sequence[Callable[[int], Any]], calls: int = CALLS) -> tuple[float, list[Any]]:
    """Run each rank's call, which is given its number, on a stream of its own and all at once.

    Returns the microseconds per call until the last rank is done, and each rank's last result.
    """
    streams = [torch.cuda.Stream() for _ in ranks]
    graphs = [torch.cuda.CUDAGraph() for _ in ranks]

    def warm_up(call: Callable[[int], Any], stream: torch.cuda.Stream) -> None:
        with torch.cuda.stream(stream):
            for _ in range(3):
                call(0)

    def replay() -> None:
        for graph, stream in zip(graphs, streams, strict=True):
            with torch.cuda.stream(stream):
                graph.replay()

    torch.cuda.synchronize()
    with ThreadPoolExecutor(len(ranks)) as pool:
        list(pool.map(warm_up, ranks, streams))
    results: list[Any] = [None] * len(ranks)
    for rank, call in enumerate(ranks):
        with torch.cuda.graph(graphs[rank], stream=streams[rank]):
            for number in range(calls):
                results[rank] = call(number)
    times = []
    for _ in range(7):
        start, *ends = (torch.cuda.Event(enable_timing=True) for _ in range(len(ranks) + 1))
        replay()  # keeps the GPU busy while the timed replay is queued
        start.record(streams[0])
        replay()
        for end, stream in zip(ends, streams, strict=True):
            end.record(stream)
        torch.cuda.synchronize()
        times.append(max(start.elapsed_time(end) for end in ends) * 1e3 / calls)
    return statistics.median(times), results
