"""Looks for cliffs: GPU time of seeded shapes, beside the fastest form in eager PyTorch."""

import os
import statistics
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import torch

import shapejit
from benchmark import baselines, oracles
from benchmark.results import Row
from benchmark.sections import Job, Request, reason_of
from benchmark.sweep_shapes import Case, cases_of
from benchmark.timing import Arguments, Function, Replay, gpu_time

MOST_RATIO = 1.05


def prepare(request: Request) -> dict[str, Job]:
    """A row is one operator's shapes of one seed."""
    rows: dict[str, list[Case]] = {}
    for seed in dict.fromkeys(request.seeds):
        for case in cases_of(seed):
            if request.wants(name := f"{seed}/{case.op}"):
                rows.setdefault(name, []).append(case)
    # The allocator would otherwise keep every shape's tensors, and leave the other sections no memory.
    torch.cuda.set_per_process_memory_fraction(0.2)
    with ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), 16)) as pool:
        for cases in rows.values():
            for case in cases:
                pool.submit(compile_for, case)  # what fails here fails again in its row, which reports it
    torch.cuda.set_per_process_memory_fraction(1.0)
    return {name: partial(measure, cases, request.verbose) for name, cases in rows.items()}


def compile_for(case: Case) -> None:
    getattr(shapejit, case.op)(*case.make())


def time_of(function: Function, arguments: Arguments) -> tuple[float, Any]:
    replay = Replay(function, [arguments], 4)
    if replay.once() < 30:  # so short a graph would time its own launch
        replay = Replay(function, [arguments], 64)
    return gpu_time(replay, rounds=5), replay.outputs[0]


def compare(case: Case) -> Row:
    arguments = case.make()
    theirs, expected = min((time_of(each, arguments) for each in case.baselines), key=lambda result: result[0])
    ours, got = time_of(getattr(shapejit, case.op), arguments)
    oracles.verify(got, expected, baselines.TOLERANCE)
    return {"title": case.title, "torch": theirs, "shapejit": ours}


def ratio(shape: Row) -> float:
    return float(shape["shapejit"] / shape["torch"])


def measure(cases: list[Case], verbose: bool) -> Row:
    torch.manual_seed(0)
    shapes, failures = [], []
    for case in cases:
        try:
            shapes.append(shape := compare(case))
        except Exception as error:
            failures.append(f"{case.title}: {reason_of(error)}")
            continue
        if verbose:
            print(f"  {case.op:15}{case.title:72}{shape['torch']:10.1f}{shape['shapejit']:10.1f}{ratio(shape):7.2f}")
    row: Row = {"op": cases[0].op, "shapes": len(shapes)}
    if shapes:
        slow = [shape for shape in shapes if ratio(shape) > MOST_RATIO]
        row |= {"median": statistics.median(map(ratio, shapes)), "worst": max(shapes, key=ratio), "slow": slow}
        if slow:
            row["missed"] = f"{len(slow)} of {len(shapes)} shapes take over {MOST_RATIO} of PyTorch's time"
    return row | ({"failure": f"{len(failures)} shapes failed: {'; '.join(failures[:3])}"} if failures else {})
