"""Microseconds per call: on the GPU by replaying CUDA graphs, on the host, and from call to completion."""

import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch

Function = Callable[..., Any]
Arguments = tuple[Any, ...]


class Replay:
    """A CUDA graph of calls that rotate over sets of inputs, and the outputs that it writes for each."""

    def __init__(self, function: Function, sets: Sequence[Arguments], calls: int) -> None:
        self.calls = calls
        self.graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        self.outputs: list[Any] = [None] * len(sets)
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            for _ in range(3):
                function(*sets[0])
        torch.cuda.synchronize()
        with torch.cuda.graph(self.graph, stream=stream):
            for call in range(calls):
                self.outputs[call % len(sets)] = function(*sets[call % len(sets)])

    def once(self) -> float:
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        self.graph.replay()  # keeps the GPU busy while the timed replay is queued
        start.record()
        self.graph.replay()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) * 1e3 / self.calls


def gpu_times(replays: dict[str, Replay], rounds: int = 7) -> dict[str, float]:
    """The contenders take turns, so that none gets a cooler card. A round before the others is not counted."""
    times = [{name: replay.once() for name, replay in replays.items()} for _ in range(1 + rounds)]
    return {name: statistics.median(each[name] for each in times[1:]) for name in replays}


def gpu_time(replay: Replay, rounds: int = 7) -> float:
    return gpu_times({"": replay}, rounds)[""]


def gpu_time_of_ranks(ranks: Sequence[Callable[[], Any]], calls: int = 12) -> tuple[float, list[Any]]:
    """Run each rank on a stream of its own, all at once. Returns the time until the last is done, and their results."""
    streams = [torch.cuda.Stream() for _ in ranks]
    graphs = [torch.cuda.CUDAGraph() for _ in ranks]

    def warm_up(call: Callable[[], Any], stream: torch.cuda.Stream) -> None:
        with torch.cuda.stream(stream):
            for _ in range(3):
                call()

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
            for _ in range(calls):
                results[rank] = call()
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


def host_time(function: Function, arguments: Arguments = ()) -> float:
    """In batches too short to fill the driver's queue."""
    times = []
    for _ in range(40):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(200):
            function(*arguments)
        times.append((time.perf_counter() - start) * 1e6 / 200)
    return statistics.median(times[3:])


def wall_time(call: Callable[[], Any], seconds: float = 0.5, reset: Callable[[], Any] = lambda: None) -> float:
    """Until the GPU is idle again: the median of so many seconds' calls, and of at least five. `reset` is not timed."""
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(times) < 5 or time.perf_counter() < deadline:
        reset()
        torch.cuda.synchronize()
        start = time.perf_counter()
        call()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return 1e6 * statistics.median(times)
