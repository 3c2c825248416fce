"""GPU time of each operator, beside PyTorch, torch.compile, subquadratic-ops-torch and the hardware's floor."""

import multiprocessing
import os
import warnings
from concurrent.futures import ProcessPoolExecutor, wait
from functools import cache, partial

import torch

from benchmark import baselines, inputs, subquadratic
from benchmark.compiling import compiled
from benchmark.results import Row
from benchmark.sections import Job, Request, reason_of
from benchmark.timing import Function, Replay, gpu_time, gpu_times
from benchmark.workloads import WORKLOADS, WORST_CASES, Trial, Workload

ALL = WORKLOADS | WORST_CASES


def prepare(request: Request) -> dict[str, Job]:
    names = [name for name in ALL if request.wants(name)]
    processes = max(len(os.sched_getaffinity(0)) // 2, 1)
    with ProcessPoolExecutor(processes, multiprocessing.get_context("spawn")) as pool:
        # What fails there fails again in its row, which reports it.
        fills = [pool.submit(fill_caches, name) for name in names]
        compiled(baselines.gather_linear)(*inputs.linear(2, 8, 8, 8, torch.float32))  # loads the compiler here too
        wait(fills)
    return {name: partial(measure, ALL[name]) for name in names}


def fill_caches(name: str) -> None:
    warnings.simplefilter("ignore")
    work = ALL[name]
    arguments = work.make()
    work.ours(*arguments)
    for form in work.baselines:
        compiled(form)(*arguments)
    torch.cuda.empty_cache()


@cache
def ceilings() -> tuple[float, float, float]:
    """The microseconds of a launch, of a byte read or written, and of an operation on the tensor cores."""
    data, matrix = inputs.noise((1 << 28,)), inputs.noise((8192, 8192), torch.bfloat16)
    launch = gpu_time(Replay(torch.cuda._sleep, [(0,)], 192))
    copy = gpu_time(Replay(torch.neg, [(data,)], 8))
    product = gpu_time(Replay(torch.mm, [(matrix, matrix)], 8))
    return launch, copy / (2 * data.nbytes), product / (2 * 8192**3)


def rivals(trial: Trial) -> dict[str, Function]:
    """A name may have a form after a slash. The fastest form that is right stands for the name."""
    found = {f"torch/{form.__name__}": form for form in trial.work.baselines}
    found |= {f"torch.compile/{form.__name__}": compiled(form) for form in trial.work.baselines}
    if trial.work.op == "hyena_conv":
        taps = trial.sets[0][3].shape[1]
        found |= {f"subquadratic/{name}": form for name, form in subquadratic.forms(taps).items()}
    return found


def measure(work: Workload) -> Row:
    launch, byte, operation = ceilings()
    trial = Trial(work)
    replays, absent = {}, {}
    for name, function in rivals(trial).items():
        try:
            replays[name] = trial.capture(function)
        except Exception as error:
            absent[name.partition("/")[0]] = reason_of(error)
    replays["shapejit"] = trial.capture(work.ours)
    times, errors = gpu_times(replays), trial.errors(replays)

    fastest: dict[str, float] = {}
    for form, time in times.items():
        name = form.partition("/")[0]
        if name == "shapejit" or errors[form] <= baselines.TOLERANCE:
            fastest[name] = min(time, fastest.get(name, time))
        else:
            absent[name] = f"its error is {errors[form]:.2g}"
    floor = max(launch, trial.bytes * byte, work.flops * operation)
    row: Row = {"op": work.op, "title": work.title, "floor": floor, "us": fastest}
    if absent:
        row["absent"] = absent
    if lacking := {"torch", "torch.compile"} - set(fastest):
        row["failure" if "torch" in lacking else "missed"] = "; ".join(
            f"{name}: {absent[name]}" for name in sorted(lacking)
        )
    return row | trial.verdict(errors["shapejit"])
