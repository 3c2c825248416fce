"""Cold compile, disk hit and warm call of one small kernel from Python, in shapejit, CuPy and Triton.

Each has a cache folder that starts empty, a process that compiles, and then one that finds the kernels on disk. The
import and the CUDA context are not timed. A rehearsal with another folder has read each one's compiler from disk.
"""

import multiprocessing
import os
import statistics
import time
from concurrent.futures import Future, ProcessPoolExecutor, wait
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmark.jits import BLOCK, FACTOR, JITS, Jit
from benchmark.results import Row
from benchmark.sections import Job, Request
from benchmark.timing import host_time

LENGTHS = range(4000, 4006)
MOST_OF_A_BUILT_IN = 1.1  # what a user's operator may cost the host


@cache
def opened(name: str, folder: Path) -> Jit:
    for variable in ("SHAPEJIT_CACHE_DIR", "CUPY_CACHE_DIR", "TRITON_CACHE_DIR"):
        os.environ[variable] = str(folder / "kernels")
    os.environ["CUDA_CACHE_PATH"] = str(folder / "driver")  # NVRTC keeps results there too
    jit = JITS[name]()
    jit.download(jit.upload(np.zeros(1, np.float32)))
    torch.cuda.synchronize()
    return jit


def start(name: str, folder: Path) -> None:
    opened(name, folder)


def first_calls(name: str, folder: Path) -> Row:
    """Milliseconds from the source to the finished launch: of the process's first kernel, and of each one after it."""
    jit, times = opened(name, folder), []
    for length in LENGTHS:
        values = np.arange(length, dtype=np.float32)
        x, y = jit.upload(values), jit.upload(np.zeros_like(values))
        torch.cuda.synchronize()
        begun = time.perf_counter()
        launch = jit.specialise(x, y, length, -(-length // BLOCK))
        launch()
        torch.cuda.synchronize()
        times.append((time.perf_counter() - begun) * 1e3)
        if not np.array_equal(jit.download(y), values * FACTOR):
            raise ValueError("the result is wrong")
    figures = {"first": times[0], "next": statistics.median(times[1:])}
    return {"version": jit.version, "ms": figures, "warm_us": host_time(launch)}


def allocating_calls(name: str, folder: Path) -> dict[str, float]:
    """The host's microseconds for each. They take turns, so that a drift of its clock speed favours none."""
    jit, length = opened(name, folder), LENGTHS[-1]
    calls = jit.allocating(jit.upload(np.ones(length, np.float32)), length, -(-length // BLOCK))
    rounds = [{key: host_time(call) for key, call in calls.items()} for _ in range(3)]
    return {key: statistics.median(each[key] for each in rounds) for key in calls}


def prepare(request: Request) -> dict[str, Job]:
    new_process = partial(ProcessPoolExecutor, 1, multiprocessing.get_context("spawn"))
    jobs: dict[str, Job] = {}
    rehearsals = []
    pending: list[Future[Any]] = []
    for name in filter(request.wants, JITS):
        folder, processes = request.folder / name, [new_process(), new_process()]
        rehearsals.append(new_process())
        pending.append(rehearsals[-1].submit(first_calls, name, request.folder / f"{name}-rehearsal"))
        pending += [process.submit(start, name, folder) for process in processes]
        jobs[name] = partial(measure, name, folder, processes)
    wait(pending)  # what fails here fails again in its row, which reports it
    for rehearsal in rehearsals:
        rehearsal.shutdown()
    return jobs


def measure(name: str, folder: Path, processes: list[ProcessPoolExecutor]) -> Row:
    with processes[0] as compiling, processes[1] as reading:
        cold = compiling.submit(first_calls, name, folder).result()
        files = set((folder / "kernels").rglob("*"))
        disk = reading.submit(first_calls, name, folder).result()
        was_read = bool(files) and files == set((folder / "kernels").rglob("*"))
        calls = reading.submit(allocating_calls, name, folder).result()
    row = {"version": cold["version"], "compile_ms": cold["ms"], "disk_ms": disk["ms"], "warm_us": disk["warm_us"]}
    row["allocating_us"] = calls
    if "operator" in calls and calls["operator"] > MOST_OF_A_BUILT_IN * calls["built_in"]:
        row["missed"] = f"a user's operator costs over {MOST_OF_A_BUILT_IN} times a built-in one's host time"
    if not was_read:
        row["failure"] = "the second process did not find its kernels in the cache folder"
    return row
